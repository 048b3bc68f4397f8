"""Generates the texts that the demo's sentiment model receives: product reviews, and support chats."""

from random import Random

_WORDS_BY_SLOT = {
    "product": "kettle,blender,toaster,lamp,backpack,keyboard,speaker,tent,jacket,monitor,pan,chair,razor,drill,watch",
    "part": "handle,lid,battery,cable,strap,finish,motor,zip,screen,switch,stitching,base,colour,size,weight",
    "period": "a week,two weeks,a month,six months,a year,one weekend,three days,the winter,daily use,a long trip",
    "relative": "sister,father,daughter,neighbour,partner,son,mother,colleague,flatmate,uncle",
    "praise": "excellent,sturdy,well made,superb,a pleasure,better than expected,solid,lovely,very quiet,perfect",
    "complaint": "flimsy,disappointing,noisy,badly made,awful,too small,already loose,cheap,useless,scratched",
    "greeting": "Hi,Hello,Hey there,Good morning,Hi again,Good evening,Hello team",
    "item": "order,parcel,refund,invoice,delivery,replacement,voucher,payment",
    "day": "Monday,Tuesday,Wednesday,Thursday,Friday,Saturday,Sunday",
    "request": "check the tracking,reset my password,cancel it,update my address,call me back,send a return label",
}
_OPTIONS_BY_SLOT = {slot: words.split(",") for slot, words in _WORDS_BY_SLOT.items()}

# A text has one sentence from each tuple.
_REVIEW_TEMPLATES = (
    (
        "I bought this {product} for my {relative}.",
        "We have had the {product} for {period}.",
        "My {relative} recommended this {product}.",
        "This is our second {product} in {period}.",
    ),
    (
        "The {part} is {opinion}.",
        "After {period} the {part} feels {opinion}.",
        "For the price, it is {opinion}.",
        "Its {part} looked {opinion} to me.",
    ),
)
_CHAT_TEMPLATES = (
    (
        "{greeting}, where is my {item}?",
        "{greeting}, my {item} was due {day}.",
        "{greeting}, I am still waiting for my {item}.",
        "{greeting}, my account shows no {item}.",
    ),
    (
        "Can you please {request}?",
        "An agent promised to {request} by {day}.",
        "Please {request}, thanks.",
        "Could someone {request} before {day}?",
    ),
)


def generate_text(random: Random, *, is_chat: bool, is_positive: bool) -> str:
    words = {slot: random.choice(options) for slot, options in _OPTIONS_BY_SLOT.items()}
    words["opinion"] = words["praise" if is_positive else "complaint"]
    templates = _CHAT_TEMPLATES if is_chat else _REVIEW_TEMPLATES
    return " ".join(random.choice(options).format_map(words) for options in templates)

"""A webhook on the loopback interface that prints each notification, for trying DRIFTWIRE_NOTIFY without Slack.

python examples/print_notifications.py PORT
"""

import json
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer


class NotificationHandler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        notification = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(notification["title"], notification["message"], sep="\n", flush=True)
        self.send_response_only(HTTPStatus.NO_CONTENT)
        self.end_headers()


HTTPServer(("127.0.0.1", int(sys.argv[1])), NotificationHandler).serve_forever()

"""Numba's compiler, arranged so that a kernel with a hundred callees compiles in about half the time.

Numba optimises each function and generates its machine code, and then does both again in every caller above it. Here a
callee is only translated to LLVM's IR, and the kernel that Python calls is optimised once, with all its callees.

This module and `kernel_cache` are the only users of Numba's private parts, which is why its minor version is pinned.
"""

import copy
import inspect
import itertools
import logging
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NoReturn

from numba.core import compiler, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import CPUDispatcher, cpu_target
from numba.extending import models, register_model

from driftwire.models.runtime.kernel_cache import KernelCache

# These serve closures, array expressions and reference counts. Each analyses the whole function, even if it has none.
_ALLOCATING_PASSES = (
    untyped_passes.InlineClosureLikes,
    typed_passes.NopythonRewrites,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
)
_FUNCTIONS_BEFORE_MESSAGE = 10  # about a second of compilation, which needs no explanation

_logger = logging.getLogger(__name__)
_function_numbers = itertools.count(1)


class Callee:
    """A function that only kernels can call. `targetoptions` are those of `numba.jit`."""

    def __init__(self, function: Callable[..., Any], targetoptions: Mapping[str, Any]) -> None:
        self.py_func, self.targetoptions = function, targetoptions  # Numba's inliner reads both
        self._numba_type_ = _CalleeType(function, targetoptions)

    def __call__(self, *arguments: object, **keywords: object) -> NoReturn:
        name = self.py_func.__name__
        raise TypeError(f"{name} is an internal kernel; set NUMBA_BOUNDSCHECK=1 to call it from Python")


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """A function that Python calls through cached machine code, and that other kernels call as a `Callee`."""

    def __init__(self, function: Callable[..., Any], targetoptions: Mapping[str, Any]) -> None:
        super().__init__(function, targetoptions=dict(targetoptions), pipeline_class=_KernelCompiler)
        self._cache = KernelCache(function)
        self._callee_type = _CalleeType(function, targetoptions)

    @property
    def _numba_type_(self) -> _CalleeType:
        return self._callee_type


class _CalleeType(types.Callable, types.Dummy):  # type: ignore[misc]
    """Translates the function once for each combination of argument types, whatever constants it is given."""

    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        super().__init__(f"callee({function.__name__} at {id(function):#x})")
        self._function, self._options = function, options
        self._results: dict[tuple[Any, ...], Any] = {}

    def get_call_type(self, context: Any, arguments: tuple[Any, ...], keywords: Any) -> Any:
        parameters = inspect.signature(self._function)
        bound_types = parameters.bind(*arguments, **dict(keywords)).args
        argument_types = tuple(map(types.unliteral, bound_types))
        if argument_types not in self._results:
            self._results[argument_types] = self._translate(argument_types)
        return self._results[argument_types].signature.replace(pysig=parameters)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [result.signature for result in self._results.values()], True

    def get_impl_key(self, signature: Any) -> Any:
        return self._results[signature.args].fndesc

    def _translate(self, argument_types: tuple[Any, ...]) -> Any:
        flags, target = compiler.Flags(), cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, self._options)
        flags.no_compile = flags.no_cpython_wrapper = True
        pipeline = _CalleeCompiler(cpu_target.typing_context, target, None, argument_types, None, flags, {})
        result = pipeline.compile_extra(self._function)
        target.insert_user_function(result.fndesc, result.fndesc, [result.library])
        return result


register_model(_CalleeType)(models.OpaqueModel)


class _CalleeLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Holds one function's unoptimised IR, and no machine code."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def finalize(self) -> None:
        self._finalized = True


class _KernelLibrary(_CalleeLibrary):
    def finalize(self) -> None:
        module = self._final_module
        exported_names = {symbol.name for symbol in _list_definitions(module)}
        libraries = list(dict.fromkeys(self._linking_libraries))
        for library in libraries:  # it grows until it holds every callee, direct or not
            libraries += [each for each in dict.fromkeys(library._linking_libraries) if each not in libraries]
            is_callee = isinstance(library, _CalleeLibrary)
            module.link_in(library._final_module if is_callee else library._get_module_for_linking(), preserve=True)
        for symbol in _list_definitions(module):
            if symbol.name not in exported_names:
                symbol.linkage = "internal"  # so that LLVM drops unused arguments, and functions that it has inlined
        # LLVM unrolls short loops before it vectorises loops, so only its SLP vectoriser can use SIMD for them.
        pass_manager, pass_builder = self._codegen._module_pass_manager(slp_vectorize=True)
        pass_manager.run(module, pass_builder)
        self._finalize_final_module()


def _list_definitions(module: Any) -> list[Any]:
    return [symbol for symbol in (*module.functions, *module.global_variables) if not symbol.is_declaration]


class _CalleeCompiler(compiler.Compiler):  # type: ignore[misc]
    library_class = _CalleeLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        if next(_function_numbers) == _FUNCTIONS_BEFORE_MESSAGE:
            _logger.warning("Compiling the detectors for this machine. This happens once, and can take half a minute.")
        self.state.typingctx = _get_typing_context()
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        [pipeline] = super().define_pipelines()
        if not self.state.flags.nrt:
            pipeline.passes = [each for each in pipeline.passes if each[0] not in _ALLOCATING_PASSES]
        return [pipeline]


class _KernelCompiler(_CalleeCompiler):
    library_class = _KernelLibrary


@cache
def _get_typing_context() -> Any:
    """Return Numba's typing context, with a cache of the signatures of operators and functions that return scalars.

    Numba would try every overload of `+` at each use. A call that returns an array depends on the caller's options.
    """
    context = copy.copy(cpu_target.typing_context)
    signatures: dict[object, Any] = {}
    resolve_function_type = context.resolve_function_type

    def resolve_cached(function: Any, arguments: Any, keywords: Any) -> Any:
        key = function, tuple(arguments), tuple(dict(keywords).items())
        if key in signatures:
            return signatures[key]
        signature = resolve_function_type(function, arguments, keywords)
        if signature and isinstance(signature.return_type, types.Number | types.Boolean | types.NoneType):
            signatures[key] = signature
        return signature

    context.resolve_function_type = resolve_cached
    return context

"""PolicyQL compiles typed, testable security checks to nuclei and xray YAML."""

from collections.abc import Callable, Mapping

from policyql.diagnostics import CompileError, Diagnostic

__version__ = "0.1.0"
__all__ = ["CompileError", "Diagnostic", "__version__", "check", "compile", "compile_files"]

_Loader = Callable[[str], bytes | str]


def compile(
    source: str | bytes,
    target: str = "nuclei",
    *,
    filename: str = "<string>",
    loader: _Loader | None = None,
    settings: Mapping[str, object] | None = None,
) -> str:
    """Compiles rules to the target's YAML, with `---` between several.

    `source` is PolicyQL, or nuclei or xray YAML to convert. Raises `CompileError` for a fault in a rule
    and `ValueError` for an unknown target or setting. `use` and `lines` read only through `loader`, which
    gets a path that is joined to the folder of `filename`, and returns that file's content or raises
    `OSError`. `settings` are the target's own, as in the `[nuclei]` table of `policyql.toml`.
    """
    from policyql.pipeline import as_one_stream, compile_outputs

    return as_one_stream(compile_outputs(source, filename, target, loader, settings))


def compile_files(
    source: str | bytes,
    target: str = "nuclei",
    *,
    filename: str = "<string>",
    loader: _Loader | None = None,
    settings: Mapping[str, object] | None = None,
) -> dict[str, str]:
    """Like `compile`, but gives each file by its name. A rule with findings may need several."""
    from policyql.pipeline import compile_outputs

    outputs = compile_outputs(source, filename, target, loader, settings)
    return {output.file_name: output.text for output in outputs}


def check(
    source: str | bytes,
    target: str | None = None,
    *,
    filename: str = "<string>",
    loader: _Loader | None = None,
) -> list[Diagnostic]:
    """Returns errors and lints, and with `target` what that scanner cannot do. A bad rule never raises."""
    from policyql.pipeline import analyse

    return analyse(source, filename, targets=[target] if target else [], lint=True, loader=loader).diagnostics

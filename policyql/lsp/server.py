"""The protocol's requests and notifications, on pygls."""

import asyncio
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from policyql import __version__
from policyql.backends import TargetError, load_target
from policyql.diagnostics import Diagnostic
from policyql.lsp import navigation
from policyql.lsp.completion import complete
from policyql.lsp.documents import Document
from policyql.lsp.files import ProjectFiles
from policyql.lsp.problems import quick_fixes, to_protocol, touching
from policyql.lsp.signatures import signature_help
from policyql.settings import Settings, SettingsError, find_settings
from policyql.source import Span

# Changes that come faster than this many seconds apart are checked once.
_TYPING_PAUSE = 0.05


class Server(LanguageServer):
    def __init__(self) -> None:
        # Whole texts are synchronised, because pygls would apply a partial change by its own idea of lines.
        super().__init__("policyql", __version__, types.TextDocumentSyncKind.Full)
        self.documents: dict[str, Document] = {}
        self._settings_faults: set[str] = set()
        self.was_shut_down = False
        # pygls works this out too, but then swallows its own `SystemExit`.
        self.exit_status = 0

    def document(self, uri: str) -> Document:
        """The same object for as long as the text is unchanged. A file that is not open counts as empty."""
        opened = self.workspace.text_documents.get(unquote(uri))
        encoding = types.PositionEncodingKind(self.workspace.position_encoding or "utf-16").value
        if opened is None:
            return Document("", encoding)
        if uri not in self.documents or self.documents[uri].text != opened.source:
            path = _path_of(uri)
            files = ProjectFiles(path, self._open_documents, encoding) if path else None
            name = path.as_posix() if path else ""
            self.documents[uri] = Document(opened.source, encoding, uri, name, files)
        return self.documents[uri]

    def diagnostics(self, uri: str) -> list[Diagnostic]:
        return self.document(uri).diagnostics(self._settings(uri))

    def fixable(self, uri: str, selection: Span) -> Sequence[Diagnostic]:
        """The diagnostics that touch the selection, with their fixes."""
        document, settings = self.document(uri), self._settings(uri)
        return document.with_fixes(touching(document.diagnostics(settings), selection, document), settings)

    def publish(self, uri: str) -> None:
        document = self.document(uri)
        found = [to_protocol(diagnostic, document) for diagnostic in self.diagnostics(uri)]
        version = self.workspace.get_text_document(uri).version
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, found, version))

    def publish_dependents(self) -> None:
        """Checks each open file again whose libraries or word lists have changed."""
        for uri, document in list(self.documents.items()):
            if document.has_stale_reads():
                self.publish(uri)

    def _open_documents(self) -> Iterator[tuple[Path, Document]]:
        for uri in list(self.documents):
            if path := _path_of(uri):
                yield path, self.document(uri)

    def _settings(self, uri: str) -> Settings:
        """Read afresh each time, since not every client reports a change to the file."""
        path = _path_of(uri)
        folder = path.parent if path else Path(self.workspace.root_path or ".")
        try:
            settings = find_settings(folder)
            for target in settings.targets:
                load_target(target)
        except (SettingsError, TargetError) as error:
            if str(error) not in self._settings_faults:
                self._settings_faults.add(str(error))
                message = f"PolicyQL is using its default settings: {error}"
                self.window_show_message(types.ShowMessageParams(types.MessageType.Warning, message))
            return Settings()
        return settings


def _path_of(uri: str) -> Path | None:
    """None for a text that is in no file."""
    path = to_fs_path(uri)
    return Path(path) if path and "\0" not in path else None


def create_server() -> Server:
    server = Server()
    server.feature(types.SHUTDOWN)(_shutdown)
    server.feature(types.EXIT)(_exit)
    server.feature(types.TEXT_DOCUMENT_DID_OPEN)(_opened)
    server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(_changed)
    server.feature(types.TEXT_DOCUMENT_DID_SAVE)(_saved)
    server.feature(types.TEXT_DOCUMENT_DID_CLOSE)(_closed)
    server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)(_files_changed)
    fixes = types.CodeActionOptions([types.CodeActionKind.QuickFix])
    server.feature(types.TEXT_DOCUMENT_CODE_ACTION, fixes)(_code_actions)
    triggers = types.CompletionOptions(trigger_characters=['"', "(", "."])
    server.feature(types.TEXT_DOCUMENT_COMPLETION, triggers)(_completion)
    server.feature(types.TEXT_DOCUMENT_SIGNATURE_HELP, types.SignatureHelpOptions(["(", ","]))(_signature)
    server.feature(types.TEXT_DOCUMENT_HOVER)(_hover)
    server.feature(types.TEXT_DOCUMENT_DEFINITION)(_definition)
    server.feature(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)(_symbols)
    server.feature(types.TEXT_DOCUMENT_FORMATTING)(_formatting)
    return server


def _shutdown(ls: Server, params: None) -> None:
    ls.was_shut_down = True


def _exit(ls: Server, params: None) -> None:
    ls.exit_status = 0 if ls.was_shut_down else 1


def _opened(ls: Server, params: types.DidOpenTextDocumentParams) -> None:
    ls.publish(params.text_document.uri)
    ls.publish_dependents()


def _changed(ls: Server, params: types.DidChangeTextDocumentParams) -> None:
    uri = params.text_document.uri

    def publish_if_latest() -> None:
        is_latest = ls.workspace.get_text_document(uri).version == params.text_document.version
        if is_latest and not ls.was_shut_down:
            ls.publish(uri)
            ls.publish_dependents()

    # A timer, because pygls prints a traceback for a coroutine that is still waiting at `exit`.
    asyncio.get_running_loop().call_later(_TYPING_PAUSE, publish_if_latest)


def _saved(ls: Server, params: types.DidSaveTextDocumentParams) -> None:
    ls.publish(params.text_document.uri)
    ls.publish_dependents()


def _closed(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    ls.documents.pop(params.text_document.uri, None)
    ls.text_document_publish_diagnostics(types.PublishDiagnosticsParams(params.text_document.uri, []))
    ls.publish_dependents()


def _files_changed(ls: Server, params: types.DidChangeWatchedFilesParams) -> None:
    for uri in list(ls.documents):
        ls.publish(uri)


def _code_actions(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    uri, wanted = params.text_document.uri, params.context.only
    if wanted and types.CodeActionKind.QuickFix not in wanted:
        return []
    document = ls.document(uri)
    positions = document.positions
    selection = Span(positions.offset(params.range.start), positions.offset(params.range.end))
    return quick_fixes(ls.fixable(uri, selection), document)


def _completion(ls: Server, params: types.CompletionParams) -> list[types.CompletionItem]:
    document = ls.document(params.text_document.uri)
    span, proposals = complete(document, document.positions.offset(params.position))
    replaced = document.positions.range(span)
    return [
        types.CompletionItem(
            proposal.label,
            kind=proposal.kind,
            detail=proposal.detail or None,
            documentation=_markdown(proposal.help) if proposal.help else None,
            sort_text=f"{rank:05}",
            text_edit=types.TextEdit(replaced, proposal.text),
        )
        for rank, proposal in enumerate(proposals)
    ]


def _hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    document = ls.document(params.text_document.uri)
    found = navigation.hover(document, document.positions.offset(params.position))
    return types.Hover(_markdown(found[1]), document.positions.range(found[0])) if found else None


def _definition(ls: Server, params: types.DefinitionParams) -> list[types.Location]:
    document = ls.document(params.text_document.uri)
    found = navigation.definitions(document, document.positions.offset(params.position))
    return [types.Location(home.uri, home.positions.range(span)) for home, span in found]


def _signature(ls: Server, params: types.SignatureHelpParams) -> types.SignatureHelp | None:
    document = ls.document(params.text_document.uri)
    return signature_help(document, document.positions.offset(params.position))


def _symbols(ls: Server, params: types.DocumentSymbolParams) -> list[types.DocumentSymbol]:
    document = ls.document(params.text_document.uri)
    return navigation.symbols(document.outline.file, document.positions)


def _formatting(ls: Server, params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    document = ls.document(params.text_document.uri)
    text = document.positions.source.text
    if document.formatted is None or document.formatted == text:
        return []
    return [document.positions.edit(Span(0, len(text)), document.formatted)]


def _markdown(text: str) -> types.MarkupContent:
    return types.MarkupContent(types.MarkupKind.Markdown, text)

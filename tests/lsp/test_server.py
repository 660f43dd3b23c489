"""`policyql lsp` in a process of its own, driven by a real client."""

import asyncio
import re
import subprocess
import sys

import pytest
import pytest_lsp
from lsprotocol import types

from policyql.diagnostics.catalog import entries
from policyql.lsp.documents import Document
from policyql.settings import Settings

in_session = pytest.mark.asyncio(loop_scope="module")

RULE = """\
rule git-config {
  name: "Git configuration is published"
  severity: medium

  http config {
    GET "/.git/config"
    match status == 200 and body contains all ["[core]", "repositoryformatversion"]
    capture remote? = extract(body, `url = (.+)`)
  }

  report remote
}
"""
WEAK = re.sub(r" and body contains.*", "", RULE)


@pytest_lsp.fixture(
    scope="module",
    loop_scope="module",
    config=pytest_lsp.ClientServerConfig(server_command=[sys.executable, "-m", "policyql", "lsp"]),
)
async def client(lsp_client: pytest_lsp.LanguageClient):
    capabilities = pytest_lsp.client_capabilities("visual-studio-code")
    await lsp_client.initialize_session(types.InitializeParams(capabilities=capabilities))
    yield
    await lsp_client.shutdown_session()


class Buffer:
    """An editor's side of one document, which counts in UTF-16 units."""

    def __init__(self, client, uri):
        self.client, self.uri, self.version = client, uri, 0
        self.id = types.TextDocumentIdentifier(uri)

    async def show(self, text):
        self.text = text
        self.version += 1
        if self.version == 1:
            item = types.TextDocumentItem(self.uri, "policyql", 1, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        else:
            versioned = types.VersionedTextDocumentIdentifier(self.version, self.uri)
            change = types.TextDocumentContentChangeWholeDocument(text)
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(versioned, [change]))
        return await self.published()

    async def published(self):
        waiting = self.client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        return list((await asyncio.wait_for(waiting, 60)).diagnostics)

    def position(self, offset):
        lines = self.text[:offset].split("\n")
        return types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)

    def after(self, fragment):
        return self.position(self.text.index(fragment) + len(fragment))

    def applied(self, edit):
        offsets = [self.position(offset) for offset in range(len(self.text) + 1)]
        start, end = offsets.index(edit.range.start), offsets.index(edit.range.end)
        return self.text[:start] + edit.new_text + self.text[end:]

    async def format(self):
        params = types.DocumentFormattingParams(self.id, types.FormattingOptions(4, False))
        return list(await self.client.text_document_formatting_async(params))


@pytest.fixture
def buffer(client, tmp_path):
    return Buffer(client, (tmp_path / "a rule é.pql").as_uri())


def errors(diagnostics):
    return [found for found in diagnostics if found.severity == types.DiagnosticSeverity.Error]


@in_session
async def test_diagnostics_follow_the_text_and_go_when_it_is_closed(buffer):
    assert errors(await buffer.show(RULE)) == []
    [found] = errors(await buffer.show(RULE.replace("200", '"200"')))
    assert (found.code, found.range.start.line) == ("type-mismatch", 6)
    assert "help: " in found.message
    buffer.client.text_document_did_close(types.DidCloseTextDocumentParams(buffer.id))
    assert await buffer.published() == []


@in_session
async def test_a_quick_fix_lands_after_wide_characters_in_a_crlf_document(buffer):
    right = RULE.replace("status == 200", 'body contains "😀\u2028😀"').replace("\n", "\r\n")
    [found] = errors(await buffer.show(right.replace(" and ", " && ")))
    assert found.range == types.Range(buffer.after('😀" '), buffer.after("&&"))

    async def actions(selection):
        params = types.CodeActionParams(buffer.id, selection, types.CodeActionContext([]))
        return list(await buffer.client.text_document_code_action_async(params))

    [action] = await actions(found.range)
    assert (action.title, action.is_preferred) == ("Replace `&&` with `and`", True)
    assert buffer.applied(*action.edit.changes[buffer.uri]) == right
    assert await actions(types.Range(buffer.after("name"), buffer.after("name"))) == []


@in_session
async def test_a_quick_fix_keeps_a_comment(buffer):
    [found] = errors(await buffer.show(RULE.replace("name:", "name # why\n=", 1)))
    params = types.CodeActionParams(buffer.id, found.range, types.CodeActionContext([]))
    [action] = await buffer.client.text_document_code_action_async(params)
    assert buffer.applied(*action.edit.changes[buffer.uri]) == RULE.replace("name:", "name: # why\n", 1)


@in_session
async def test_project_settings_set_levels_and_targets(buffer, tmp_path):
    async def with_settings(text):
        (tmp_path / "policyql.toml").write_text(text)
        buffer.client.text_document_did_save(types.DidSaveTextDocumentParams(buffer.id))
        return await buffer.published()

    found = await buffer.show(WEAK.replace('config"', 'config" redirects: same_host'))
    lint = next(each.code for each in found if each.severity == types.DiagnosticSeverity.Warning)
    assert lint not in [each.code for each in await with_settings(f'[lints]\n{lint} = "off"')]
    assert any("xray" in each.message for each in await with_settings('targets = ["xray"]'))
    assert await with_settings("targets = [") == found
    assert "policyql.toml" in buffer.client.messages[-1].message
    assert await with_settings('targets = ["nessus"]') == found
    assert "nessus" in buffer.client.messages[-1].message


@in_session
async def test_completion_in_text_that_does_not_parse(buffer):
    async def chosen(text, label):
        assert errors(await buffer.show(text))
        params = types.CompletionParams(buffer.id, buffer.position(len(text)))
        items = await buffer.client.text_document_completion_async(params)
        return buffer.applied(next(item for item in items if item.label == label).text_edit)

    start = 'rule a {\r\n  let nonce = "😀" http s { match body contains '
    assert await chosen(start + "no", "nonce") == start + "nonce"
    for kind in ("warning", "decoy"):
        code = next(entry.code for entry in entries().values() if entry.kind == kind and "-" in entry.code)
        assert await chosen(f'rule a {{ allow: ["{code[:-1]}', code) == f'rule a {{ allow: ["{code}'
        assert await chosen("rule a { allow: [", code) == f'rule a {{ allow: ["{code}"'


@in_session
async def test_hover_definition_and_symbols_in_an_unsaved_document(client):
    buffer = Buffer(client, "untitled:Untitled-1")
    await buffer.show(RULE)
    hover = await client.text_document_hover_async(types.HoverParams(buffer.id, buffer.after("extr")))
    assert "extract(s: string, pattern: string): string" in hover.contents.value
    use = types.DefinitionParams(buffer.id, buffer.after("report rem"))
    [location] = await client.text_document_definition_async(use)
    assert location.range == types.Range(buffer.after("capture "), buffer.after("capture remote"))
    [rule] = await client.text_document_document_symbol_async(types.DocumentSymbolParams(buffer.id))
    assert (rule.name, [step.name for step in rule.children]) == ("git-config", ["config"])


@in_session
async def test_formatting_keeps_line_breaks_and_leaves_broken_text_alone(buffer):
    tidy = RULE.replace("\n", "\r\n") + "\r\n# 😀\r\n"
    await buffer.show(tidy.replace("  ", "\t").rstrip())
    assert buffer.applied(*await buffer.format()) == tidy
    for text in (tidy, "rule a {\t\tname: "):
        await buffer.show(text)
        assert await buffer.format() == []


USER = """\
use "lib/a é.pql" as lib
rule r { name: "R" severity: low http s { GET "/" match lib.is_acme(body) } }
"""
LIBRARY = '# 😀\r\ndefine is_acme(text: string) = "😀" != text and text contains "Acme Portal"\r\n'


async def settled(client, uri, is_reached):
    """A document's diagnostics, once they pass a test."""
    async with asyncio.timeout(60):
        while not is_reached(found := list(client.diagnostics.get(uri, ()))):
            await asyncio.sleep(0.01)
    return found


@in_session
async def test_diagnostics_follow_a_library_in_the_editor_and_on_the_disk(buffer, client, tmp_path):
    path = tmp_path / "lib" / "a é.pql"
    assert "there is no such file" in errors(await buffer.show(USER))[0].message
    path.parent.mkdir()
    path.write_bytes(LIBRARY.encode())
    created = types.FileEvent(path.as_uri(), types.FileChangeType.Created)
    client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([created]))
    await settled(client, buffer.uri, lambda found: not errors(found))

    library = Buffer(client, path.as_uri())
    await library.show(LIBRARY)
    await library.show(LIBRARY.replace('"Acme Portal"', "404"))
    [found] = errors(await settled(client, buffer.uri, errors))
    [related] = found.related_information
    assert (found.range.start.line, related.location.uri) == (1, library.uri)
    assert related.location.range == types.Range(library.after("contains "), library.after("404"))

    client.text_document_did_close(types.DidCloseTextDocumentParams(library.id))
    await settled(client, buffer.uri, lambda found: not errors(found))


@in_session
async def test_definition_and_signature_cross_files(buffer, client, tmp_path):
    path = tmp_path / "lib" / "a é.pql"
    path.parent.mkdir()
    path.write_bytes(LIBRARY.encode())
    await buffer.show(USER)
    use = types.DefinitionParams(buffer.id, buffer.after("lib.is"))
    [location] = await client.text_document_definition_async(use)
    assert (location.uri, location.range.start) == (path.as_uri(), types.Position(1, 7))
    call = types.SignatureHelpParams(buffer.id, buffer.after("is_acme("))
    [signature] = (await client.text_document_signature_help_async(call)).signatures
    assert signature.label == "lib.is_acme(text: string)"


@in_session
async def test_an_open_file_outside_the_project_is_not_read(buffer, client, tmp_path):
    await Buffer(client, (tmp_path.parent / "outside.pql").as_uri()).show(LIBRARY)
    (tmp_path / "policyql.toml").write_text("")
    [found] = errors(await buffer.show(USER.replace("lib/a é", "../outside")))
    assert "outside the project" in found.message
    [found] = errors(await Buffer(client, "untitled:Untitled-2").show(USER))
    assert "not saved" in found.message


def test_results_are_kept_until_the_settings_change():
    document = Document(WEAK, "utf-16")
    first = document.diagnostics(Settings())
    assert document.diagnostics(Settings()) is first
    assert document.diagnostics(Settings(levels={first[0].code: None})) != first


def test_without_pygls_the_message_names_the_extra():
    program = "import sys; sys.modules['pygls'] = None; from policyql.cli.main import run; run()"
    result = subprocess.run([sys.executable, "-c", program, "lsp"], capture_output=True, text=True, input="")
    assert result.returncode == 2
    assert "policyql[lsp]" in result.stderr


@in_session
async def test_an_untested_clause_offers_its_test(buffer):
    text = """rule a { name: "A" severity: info
  http page { GET "/" match body contains "acme_worker_pool" }
  test "open" fires { otherwise { body: "acme_worker_pool" } }
}"""
    [found] = await buffer.show(text)
    params = types.CodeActionParams(buffer.id, found.range, types.CodeActionContext([]))
    [action] = await buffer.client.text_document_code_action_async(params)
    assert (found.code, action.title) == ("untested-clause", "Add the missing test")
    assert await buffer.show(buffer.applied(*action.edit.changes[buffer.uri])) == []

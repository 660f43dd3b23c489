const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = async (context) => {
  const command = vscode.workspace.getConfiguration("policyql").get("path");
  // Settings, libraries and word lists all bear on a rule's diagnostics.
  const projectFiles = vscode.workspace.createFileSystemWatcher("**/{policyql.toml,pyproject.toml,*.pql,*.txt}");
  context.subscriptions.push(projectFiles);
  client = new LanguageClient(
    "policyql",
    "PolicyQL",
    { command, args: ["lsp"] },
    {
      documentSelector: [
        { language: "policyql", scheme: "file" },
        { language: "policyql", scheme: "untitled" },
      ],
      synchronize: { fileEvents: projectFiles },
    },
  );
  try {
    await client.start();
  } catch {
    vscode.window.showErrorMessage(
      `Cannot start "${command} lsp". Install PolicyQL with its lsp extra, or set policyql.path.`,
    );
  }
};

exports.deactivate = () => (client?.isRunning() ? client.stop() : undefined);

const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = async (context) => {
  const command = vscode.workspace.getConfiguration("policyql").get("path");
  const settingsFiles = vscode.workspace.createFileSystemWatcher("**/{policyql,pyproject}.toml");
  context.subscriptions.push(settingsFiles);
  client = new LanguageClient(
    "policyql",
    "PolicyQL",
    { command, args: ["lsp"] },
    {
      documentSelector: [
        { language: "policyql", scheme: "file" },
        { language: "policyql", scheme: "untitled" },
      ],
      synchronize: { fileEvents: settingsFiles },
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

"""The rules that the guide shows. The tests check that each is accepted, and laid out as by `fmt`."""

ONE_REQUEST = r"""rule git-config {
  name: "Git configuration is published"
  severity: medium

  http config {
    GET "/.git/config"
    match status == 200 and body contains all ["[core]", "repositoryformatversion"]
    match not body icontains "<html"
  }

  test "published" fires {
    on GET "/.git/config" { body: "[core]\n\trepositoryformatversion = 0\n" }
  }
  test "page about git" silent {
    otherwise { body: "<html>Set repositoryformatversion under [core].</html>" }
  }
}
"""

SEVERAL_REQUESTS = r"""rule acme-open-digest {
  name: "Acme Console computes digests without a login"
  severity: high

  let nonce = random_string(8)

  http about {
    GET "/about"
    match body contains "Acme Console"
    capture token = extract(body, `csrf=(\w+)`)
  }
  http digest {
    POST "/api/digest"
    header "X-CSRF": token
    header "Content-Type": "application/x-www-form-urlencoded"
    body: "text=\(nonce)"
    match body contains md5(nonce)
  }

  test "open" fires {
    on GET "/about" { body: "Acme Console csrf=t0k3n" }
    on POST "/api/digest" when request_header("X-CSRF") == "t0k3n" { body: md5(nonce) }
  }
  test "login required" silent {
    on GET "/about" { body: "Acme Console csrf=t0k3n" }
    on POST "/api/digest" { status: 401 }
  }
}
"""

FINDINGS = r"""rule acme-console-faults {
  name: "Acme Console is set up unsafely"
  severity: low

  http setup {
    GET "/setup"
    match status == 200 and body contains "acme_console_setup"
    finding debug-on {
      severity: medium
      match body contains "acme_debug=on"
    }
    finding key-shown {
      capture key = extract(body, `acme_key=(\w+)`)
      report key
    }
  }

  test "both" fires {
    on GET "/setup" { body: "acme_console_setup acme_debug=on acme_key=k3y" }
    findings: ["debug-on", "key-shown"]
    expect key == "k3y"
  }
  test "neither" silent { on GET "/setup" { body: "acme_console_setup" } }
}
"""

DIALOGUE = r"""rule acme-queue-guest {
  name: "Acme Queue lets a guest in"
  severity: high

  tcp login {
    port: 7070
    read greeting
    send: "LOGIN guest\r\n"
    read verdict
    match greeting startswith "+ACMEQ" and verdict startswith "+WELCOME"
  }

  test "open" fires {
    on tcp when request_turn == 1 { body: "+ACMEQ 2\r\n" }
    on tcp when request_body startswith "LOGIN" { body: "+WELCOME\r\n" }
  }
  test "locked" silent { on tcp { body: "+ACMEQ login required\r\n" } }
}
"""

REUSE = r"""let users = ["admin", "root"]

define sign_in(user: string, password: string) {
  http submit {
    GET "/login"
    header "Authorization": "Basic " + base64("\(user):\(password)")
    match status == 200 and body contains "acme_session_id"
  }
}

rule acme-default-login {
  name: "Acme has a default login"
  severity: high

  steps attempt for user in users, password in ["acme", "changeme"] {
    run sign_in(user, password)
  }

  test "default" fires {
    on GET "/login" when request_header("Authorization") endswith base64("root:acme") {
      body: "acme_session_id=1"
    }
  }
  test "changed" silent { otherwise { status: 401 } }
}
"""

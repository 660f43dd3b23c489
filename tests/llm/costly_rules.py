"""Texts of at most 64 KB, each of which makes one stage work far harder than its size suggests."""


def rule(lets="", match='body contains "Larkspur"', *, loop="", request='GET "/"', reply="", more=""):
    return f"""rule costly {{
name: "Costly" severity: low
{lets}
http page {loop} {{ {request}
match {match} }}
test "hit" fires {{ otherwise {{ {reply} }} }}
test "miss" silent {{ otherwise {{ {reply} }} }}
{more}
}}"""


def doubled(seed, times):
    """Defines `big`."""
    lets = "".join(f"let d{n + 1} = d{n} + d{n}\n" for n in range(times))
    return f"let d0 = {seed}\n{lets}let big = d{times}\n"


def each(form, times, joiner="\n"):
    return joiner.join(form.replace("@", str(n)) for n in range(times))


def chain(form, times):
    """`@` is a number and `#` the next."""
    return "\n".join(form.replace("@", str(n)).replace("#", str(n + 1)) for n in range(times))


def rows(times):
    return f"for p in [{each('@', times, ',')}]"


def pattern(text, reply=""):
    return rule(match=f"body matches `{text}`", reply=reply)


def nested(opening, core, closing, depth):
    return opening * depth + core + closing * depth


def tests(times):
    return each('test "@" silent {}', times)


def total(terms):
    """A balanced sum of 2^terms reads of the status."""
    return "status" if terms == 0 else f"({total(terms - 1)}+{total(terms - 1)})"


LOOPED = 'GET "/?\\(p)"'
FOLLOWED = 'GET "/" redirects: true max_redirects: 100 '
NOISE = 'let noise = random_string(4096, "ab")\n'
WIDE = "title" + "+title" * 2500
BACK = 'body contains "Larkspur" and called_back()'

# fmt: off
COSTLY = {
    # Parsing and its errors.
    "stray characters": rule("@" * 60_000),
    "open quotes": rule("“" * 21_000),
    "open single quotes": rule("‘" * 21_000),
    "escaped quotes": rule('"' + '\\\\"\\"' * 12_000),
    "open blocks": rule('\\\\""" ' * 10_000),
    "block of bad escapes": rule('let a = """' + "\\/\n" * 21_000 + '"""'),
    "block of insertions": rule('let a = """' + "\\(\n" * 21_000 + '"""'),
    "insertions": rule('let a = "' + "\\(1)" * 15_000 + '"'),
    "unclosed rules": "rule a {" + " x:{}" * 12_000 + "\nrule b {" * 60,
    "bad numbers": rule("let a = [" + "1x," * 21_000 + "]"),
    "foreign operators": rule(match="a" + "&a" * 30_000),
    # Checking.
    "unknown functions": rule(match="hexx()" + "+hexx()" * 9000),
    "unknown fields": rule("nam:1 " * 10_000),
    "long misspellings": rule(each(f"let {'ab' * 48}@ = 1", 290) + each(f"\nlet x@ = {'aab' * 32}", 50)),
    "unknown inputs": rule(each("input i@", 2500), more='test "t" fires {' + "input x " * 4000 + "}"),
    "unknown steps": rule(each(f"tcp {'s' * 70}@ {{}}", 10), more="condition: x" + " or x" * 12_000),
    "many callbacks": rule(match=" or ".join(["called_back()"] * 2000),
                           request='GET "/" body: callback_url' + "+target_host" * 2400),
    "deep sum": rule(match=total(12) + "+1" * 50 + " > 1"),
    "empty path parts": rule(loop="for p in [" + '"",' * 9000 + "]", request="GET p" + "+p" * 15_000),
    "wide subject": rule(match=WIDE + " contains any [" + each('"@"', 5000, ",") + "]"),
    "wide member": rule(match=WIDE + " in [" + each('"@"', 5000, ",") + "]"),
    "long name": rule(doubled('"\\u{80}"', 21) + "description: big"),
    # Folding and built-ins.
    **{
        f"{function} {when}": rule(doubled(seed + part, 19) + each(f"let f@ = {function}(big)", 200))
        for function, seed in [("url_encode", '"   "'), ("url_decode", '"%41"'), ("favicon_hash", '"abc"'),
                               ("upper", '"\\xff\\xfe"'), ("lower", '"ΣÉ"'), ("version", '"11."'),
                               ("crlf", '"\\n\\n"'), ("base64_decode", '"QUJD"')]
        for when, part in [("folded", ""), ("run", "+substr(target_host,0,0)")]
    },
    "versions compared": rule(doubled('"1."', 17) + "let v = version(big)",
                              "version(title + big) in [" + "v," * 200 + "]"),
    "near misses": rule(f'let n = "{"a" * 1200}ba" let h = "{"a" * 2490}"',
                        "body contains any [" + "n," * 100 + "p+n]", reply="body: h",
                        loop="for p in [" + '"",' * 5 + "]",
                        more=each('test "@" silent { otherwise { body: h } }', 99)),
    "json fields": rule(doubled('"1,"', 18), each('json(".[@]") == "x"', 300, " or "),
                        reply='body: "[" + big + "1]"'),
    "json written out": rule(doubled('"1,"', 16), each('json(".") == "@"', 300, " or "),
                             reply='body: "[" + big + "1]"'),
    "json path": rule(doubled('".a"', 18), 'json(big) == "x"', loop=rows(20), request=LOOPED),
    "titles": rule(doubled('"<title>"', 16), each('title == "@"', 900, " or "), reply="body: big"),
    # Patterns.
    "large programs": rule(match=each("not title matches `\\pL{150}x@`", 6, "\nmatch ")),
    "optional runs": pattern("x{0,1000}" * 90),
    "optional runs, admitted": pattern("x{0,1000}" * 15),
    "copied optional runs": pattern("(?:" + "x?" * 3000 + "){80}"),
    "many counts": pattern("x{1000}y" * 7000),
    "many groups": pattern("(a*)" * 5000),
    "some groups": rule(NOISE, "body matches `(?:" + "([ab]?)" * 300 + ")*$`", reply="body: noise"),
    "folded classes": pattern("(?i)[" + "\\PL" * 9000 + "]"),
    "doubled classes": rule(doubled("`\\pL`", 20), "body matches big"),
    "doubled pattern": rule(doubled("`a|`", 21), "body matches big"),
    "posix openers": pattern("[" + "[:a" * 20_000 + "]"),
    "many states": rule(NOISE, each("body matches `[ab]*a[ab]{20}c@`", 900, " or "), reply="body: noise"),
    "many threads": rule(NOISE, each("body matches `[ab]*a[ab]{900}c@`", 99, " or "), reply="body: noise"),
    "many dots": rule(NOISE, each("body matches `.*a.{300}c@`", 99, " or "), reply="body: noise"),
    "many patterns": rule(match="body matches any [" + each("`a@`", 7000, ",") + "]"),
    # Lints.
    "unrolled clauses": rule(loop=rows(45), request=LOOPED, match=each("status==p+@", 3000, " or ")),
    "captures times answers": rule(request='GET "/?u=http://other.example"', match='headers contains "other" '
                                   + each("capture c@=headers", 2500)),
    "long list": rule(match="title in [" + each('"@"', 9000, ",") + "]"),
    "many numbers": rule(match="status in [" + "1," * 30_000 + "]"),
    "redirect facts": rule(request='GET "/?u=http://other.example"',
                           match="headers contains any [" + each('"@"', 8000, ",") + "]"),
    "rows of redirect facts": rule(loop=rows(900), request='GET "/?\\(p)' + "a." * 2000 + '"',
                                   match='headers contains "x\\(p)"'),
    "deep logic": rule(match=nested("(status>1 and (status<9 or ", "title in [" + each("`@`", 3000, ",")
                                    + "]", "))", 14)),
    "carried sets": rule(match="true capture f = length(body) in [" + each("@0", 2000, ",") + "] match f"
                         + " or f" * 8000),
    "random samples": rule(each("let r@ = random_string(4096)", 2000)),
    "large needles": rule(doubled("random_string(4096)", 6), " or ".join(["body contains big"] * 2000)),
    "placeholders": rule(doubled('"{{a}}"', 17), request='POST "/" body: big'),
    # Backends.
    "binary body": rule(doubled('"\\xff{\\x00"', 18), request='POST "/" body: big'),
    "binary needle": rule(doubled('"\\xff\\"\\n"', 17), "body icontains big"),
    "long path": rule(doubled('"/ é"', 20), request="GET big"),
    "many steps": rule(each('http s@ { GET "/" match status == @ }', 1400)),
    "many captures": rule(each('http s@{GET "/" capture c@=title}report c@', 1200)),
    "chained lets": rule("let c = target_host\n" + each("let c@ = md5(c)", 3000)),
    "rows of a large step": rule(loop=rows(900), request=LOOPED, match=each('title=="@"', 900, " or ")),
    "large rows": rule(doubled('"\\xff"', 18), loop='for p in [big,"a"]', request='GET "/"' + "+p" * 50),
    "doubled hashes": rule("let h0 = target_host\n" + chain("let h# = md5(h@ + h@)", 1500),
                           request='GET "/" + h1500'),
    "doubled captures": rule(match="true capture c0 = title\n" + chain("capture c# = or_else(c@, c@)", 1500),
                             more="report c1500"),
    "doubled flags": rule(match="true capture f0 = status == 1\n" + chain("capture f#=f@ and not f@", 1500)),
    "nested calls": rule(match=each(nested("substr(trim(", "title", "),1,2)", 28) + '=="@"', 110, " or ")),
    "nested encodings": rule(match=nested("hex(", "body", ")", 60) + ' == ""', reply='body: "a"'),
    "many insertions": rule(request='POST "/' + "\\(target_host)é" * 3500 + '"'),
    "many headers": rule(request='GET "/" ' + each('header "A@": target_host', 2200)),
    "many sends": rule(more="tcp t { port: 1 " + 'send:target_host+"\\xff" ' * 2400 + "}"),
    "many extracts": rule(match="true " + each("capture c@ = extract(body, `([a-f@]+)`)", 1400),
                          more='http n { GET "/" + c1 }'),
    "extracted atoms": rule(match="true capture c = extract(body, `" + each("[a@]", 8000, "") + "`)",
                            more='http n { GET "/" + c }'),
    "many versions": rule(match=each('version(title) < version("1.@")', 1600, " or ")),
    "negated steps": rule(each('http s@{GET "/" match title=="a"}', 1200),
                          more="condition: page or " + each("not s@", 1200, " or ")),
    "much metadata": rule("metadata: {" + each('"k@": "é\\n"', 4000, ",") + "}"),
    "encoded values": rule(each("input i@", 1500), request='GET "/"' + each("+i@", 1500, "")),
    "encoded rows": rule(loop="for p in [" + each('target_host+"@"', 2500, ",") + "]",
                         request='GET "/"+lower(p)'),
    "long extract in rows": rule(loop=rows(200), request=LOOPED,
                                 match="extract(body, `" + "(?:a|b)" * 300 + "`) == string(p)"),
    "many random values": rule("let r = " + each('random_string(4096, "ab")', 30, "+"), request="GET r"),
    "folded text": rule(doubled('"Éσ"', 14), "title icontains big"),
    # Tests.
    "wide guard": rule(more='test "t" fires { otherwise when request_path' + "+request_path" * 150
                       + " in [" + each('"@"', 600, ",") + "] {} }"),
    "many expects": rule(match="true capture c = string(status)", more='report c test "t" fires {'
                         + 'expect c=="" ' * 4500 + "}"),
    "reports times tests": rule(match="true " + each("capture c@=1 report c@", 1000),
                                more=each('test "@" fires {expect false}', 1100)),
    "long test names": rule(doubled('"\\xff"', 15), more="test big fires {} " * 3000),
    "unused replies": rule(more='test "t" fires {' + "on tcp{}" * 7500 + "}"),
    "guarded replies": rule(loop=rows(900), request=LOOPED,
                            more='test "t" fires {' + 'otherwise when request_path=="" {}' * 1700 + "}"),
    "steps times tests": rule(each('http s@{GET "/"}', 1500), more=tests(1500)),
    "long step name": rule(f'http {"s" * 30_000} {{ GET "/" }}', more=each('test "@" fires {}', 1500)),
    "long method": rule(request="G" * 30_000 + ' "/"', more=each('test "@" fires {}', 1500)),
    "tests of inputs": rule(each('input i@=""', 2200), more=tests(1400)),
    "tests of lets": rule(each("let l@=target_url", 1500), more=tests(1400)),
    "tests of rows": rule(loop=rows(500), request=LOOPED, more=tests(2000)),
    "failing tests": rule(match="false or " + nested("md5(", WIDE, ")", 55) + '==""',
                          more=each('test "@" fires {}', 99)),
    "unread clauses": rule(match="status==1 and " + each('title=="@"', 1500, " and "),
                           more=each('test "@" fires {}', 1500)),
    "cookie attributes": rule(doubled('";"', 20), loop=rows(20), request=LOOPED,
                              reply='header "Set-Cookie": "x=1" + big'),
    "many cookies": rule(loop=rows(400), request=LOOPED, reply=each('header "Set-Cookie":"@=1"', 900)),
    "growing jar": rule(loop=rows(6000), request=LOOPED, reply='header "Set-Cookie": request_query + "=1"'),
    "large cookie": rule(doubled('"a"', 20), loop=rows(5000), request=LOOPED,
                         more='test "t" fires { on GET "/?0" { header "Set-Cookie": "x=" + big } }'),
    "encoded paths": rule(doubled('" " + substr(target_host, 0, 0)', 18), loop=rows(99),
                          request='GET "/\\(p)" + big'),
    "encoded base": rule(doubled('"/é"', 17), more=each('test "@" silent { base: big }', 99)),
    # Definitions.
    "doubling functions": "define f0(s: string) = s\n" + chain("define f#(s: string) = f@(s) + f@(s)", 40)
                          + rule(match='f40(title) == "a"'),
    "doubling arguments": "define f0(s: string) = s + s\n" + chain("define f#(s: string) = f@(f@(s))", 40)
                          + rule(match='f40(title) == "a"'),
    "doubling blocks": "define b0() { match status == 1 }\n" + chain("define b#() { run b@() run b@() }", 13)
                       + rule(match="true run b13()"),
    "doubling block arguments": "define b0(s: string) { match s == title }\n"
                                + chain("define b#(s: string) { run b@(s + s + s + s + s + s) }", 13)
                                + rule(match="true run b13(body)"),
    "unused doubling": "define f0() = title\n" + chain("define f#() = f@() + f@()", 1500) + rule(),
    "doubling constants": 'let c0 = "ab"\n' + chain("let c# = c@ + c@", 2000) + "\n" + rule(),
    "doubling lists": 'let c0 = ["a"]\n' + chain("let c# = [c@, c@]", 60) + "\n"
                      + rule(request='POST "/" json: c60'),
    "many definitions": each("define f@(s: string) = g@(s)", 1900) + rule(),
    "doubling replies": 'define r0() { on GET "/a" {} }\n' + chain("define r#() { run r@() run r@() }", 11)
                        + rule(more=each('test "@" silent { run r11() }', 99)),
    "doubling tests": 'define t0() { test "t" silent {} }\n' + chain("define t#() { run t@() run t@() }", 12)
                      + rule(more="run t12()"),
    # Products and groups.
    "product past the limit": f"let xs = [{each('@', 999, ',')}]\n"
                              + rule(loop="for p in xs, " + each("q@ in xs", 99, ","), request=LOOPED),
    "product at the limit": rule(loop=f"{rows(100)}, q in [{each('@', 100, ',')}]",
                                 request='GET "/\\(p)/\\(q)"'),
    "product of many": rule(loop="for p in [1, 2], " + each("q@ in [1]", 3000, ","), request=LOOPED),
    "nested groups": rule(more=each("steps g@ for p@ in [1, 2, 3, 4, 5, 6, 7, 8, 9] {", 13)
                          + 'http s { GET "/" match title == "a" }' + "}" * 13),
    "nested groups at the limit": rule(more=each("steps g@ for p@ in [1, 2] {", 13) + 'http s { GET "/'
                                       + each("\\(p@)", 13, "") + '" match title == "a" }' + "}" * 13),
    "deep groups": rule(more="steps g {" * 5000 + "}" * 5000),
    "rows of a large group": rule(more=f"steps g {rows(200)} {{"
                                  + each('http s@ { GET "/\\(p)" }', 50) + "}"),
    "doubling groups": 'define g0() { http s { GET "/" } }\n'
                       + chain("define g#() { steps a { run g@() } steps b { run g@() } }", 7)
                       + rule(more=each("steps s@ { run g7() }", 99)),
    # Findings and lists.
    "many findings": rule(match="true " + each('finding f@ { match title == "@" }', 999)),
    "findings with evidence": rule(match="true " + each("finding f@ {capture c=title report c}", 999)),
    "findings of a large step": rule(match=each('title!="@"', 1500, " and ")
                                     + each(" finding f@ {severity:high}", 900)),
    "findings of a large body": rule(doubled('"a"', 17), "true " + each("finding f@ {severity:high}", 900),
                                     request='POST "/" body: big'),
    "findings after many steps": rule(each('http s@ {GET "/" match title == "a"}', 200),
                                      "true " + each("finding f@ {severity:high}", 400)),
    "some findings of each row": rule(loop=rows(60).replace("for", "for each"), request=LOOPED,
                                      match="true " + each('finding f@ {name:"@" match title=="@"}', 60)),
    "findings in many steps": rule(each('http s@ {GET "/" finding a@ {} finding b@ {}}', 450)),
    "findings of each row": rule(loop=rows(900).replace("for", "for each"), request=LOOPED,
                                 match="true " + each("finding f@ {}", 900), more="report p"),
    "nested walks": rule(doubled('"a"', 8), "true capture xs = extract_all(body, `a`)", reply="body: big",
                         more=each("steps g@ for x@ in xs {", 6) + 'http s { GET "/' + each("\\(x@)", 6, "")
                         + '" match title == "a" }' + "}" * 6),
    "many walks": rule(doubled('"a"', 8), "true capture xs = extract_all(body, `a`)", reply="body: big",
                       more=each('http s@ for x in xs {GET "/\\(x)" match title == "a"}', 150)
                       + "condition: page" + each(" and not s@", 150, "")),
    "huge extract_all": rule(doubled('"a"', 22), "count(extract_all(body, `a`)) == 1", reply="body: big"),
    "empty matches": rule(doubled('"a"', 22), "count(extract_all(body, `b*`)) == 1", reply="body: big"),
    "rescanning extract_all": rule(doubled('"a"', 16), "count(extract_all(body, `a*b|a`)) == 1",
                                   reply="body: big"),
    "huge json_all": rule(doubled('"1,"', 20), 'count(json_all(".[]")) == 1', reply='body: "[" + big + "1]"'),
    "many quantifiers": rule(doubled('"a"', 12), "true capture xs = extract_all(body, `a`) match "
                             + each('any(xs) == "@"', 2500, " or "), reply="body: big"),
    "large reports": rule(doubled('"a"', 13), "true capture xs = extract_all(body, `a`) "
                          + each("finding f@ {}", 900), reply="body: big", more="report xs"),
    # Bodies and dialogues.
    "large form": rule(doubled('" " + substr(target_host, 0, 0)', 17),
                       request='POST "/" form: {' + each('"@": big', 999, ",") + "}"),
    "boundaries": rule(doubled('"-" + substr(target_host, 0, 0)', 16),
                       request='POST "/" multipart: {' + each('"@": big', 2000, ",") + "}"),
    "wide json": rule(request='POST "/" json: [' + "target_host," * 5000 + "]"),
    "html references": rule(doubled('"&notit"', 18), each('html_decode(body) == "@"', 99, " or "),
                            reply="body: big"),
    "long dialogue": rule(more="tcp t { port: 1 " + each('read r@ send: "a"', 2500) + "}",
                          reply='body: "Larkspur"'),
    "doubling dialogue": rule(more="tcp t { port: 1 read r0 " + chain("send: r@ + r@ read r#", 99) + "}",
                              reply='body: "Larkspur" + request_body'),
    "dialogue of many replies": rule(more="tcp t { port: 1 " + each("read r@", 900) + '} test "t" fires {'
                                     + each('on tcp when request_turn == @ { body: "a" }', 900)
                                     + 'otherwise { body: "Larkspur" } }'),
    "many cleanups": rule(each('http c@ {GET "/" cleanup:true}', 900), more=tests(900)),
    "many handshakes": rule(each("tls s@ {}", 900), more=each('test "@" silent { on tls {} }', 900)),
    # Decoys.
    "form fields": rule(doubled('"a&" + substr(target_host, 0, 0)', 18), request='POST "/" body: big'),
    "stray percents": rule(doubled('"%" + substr(target_host, 0, 0)', 19), request='POST "/" body: big'),
    # The simulated client and server.
    "redirect loop": rule(loop=rows(900), request=FOLLOWED + " body: string(p)",
                          reply='status: 302 header "Location": "/"'),
    "dotted location": rule(doubled('"/."', 18), request=FOLLOWED,
                            reply='status: 302 header "Location": big'),
    "resent headers": rule(loop=rows(99), request=FOLLOWED + 'header "A":"" ' * 3000 + "body: string(p)",
                           reply='status: 307 header "Location": "/"'),
    "resent cookies": rule(doubled('";"', 18), request=FOLLOWED + ' header "Cookie": big',
                           reply='status: 307 header "Location": "/"'),
    "resent callback": rule(doubled('"%"', 16), BACK, request=FOLLOWED + " body: callback_url + big",
                            reply='status: 307 header "Location": "/" callback: true'),
    "header reads": rule(loop=rows(99), request=LOOPED, match=each('header("b")=="@"', 1000, " or "),
                         reply='header "A":"" ' * 1400),
    "long header name": rule(doubled('"A"', 17), each('has_header("b@")', 1000, " or "), loop=rows(30),
                             request=LOOPED, reply='header big: ""'),
    "split headers": rule(doubled('"\\na:"', 15), each('header("b")=="@"', 2000, " or "),
                          request='POST "/" body: big', reply='header "A": request_body'),
    "long trailer": rule(doubled('"a-,"', 16), loop=rows(99), request=LOOPED,
                         reply='header "Transfer-Encoding": "chunked" header "Trailer": big'),
    "user in a location": rule(doubled('"%41"', 16), request=FOLLOWED,
                               reply='status: 307 header "Location": "//" + big + "@a.test/"'),
    "replies of another kind": rule(loop=rows(5000), request=LOOPED,
                                    more='test "t" silent {' + "on tcp{}" * 4500 + "}"),
}
# fmt: on

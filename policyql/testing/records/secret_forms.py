"""The names and the forms by which a secret is known, for whatever must leave secrets out."""

import re

# Not `bypass` or `monkey`, but `dbpass` and `apikey`.
_STEM = (
    r"(?<!by)(?<!com)pass(?:word|wd|phrase|code)?|pwd?|secret|token|(?<!mon)(?<!hot)(?<!tur)key"
    r"|auth(?:orization)?|credentials?|session(?:_?id)?|csrf|xsrf|jwt|bearer|(?<![a-z])(?:sid|pin|salt|otp)"
)
# `token_type` and `keyLength` describe a secret, and are none.
_DESCRIBING = (
    r"type|name|length|size|count|url|uri|endpoint|path|file|required|enabled|policy|mode|method|expir|ttl"
    r"|lifetime|header|prefix|usage|algorithm|auth|login|reset"
)
SECRET_NAME = (
    rf"(?:password|secret|token|(?:access|api|private)[_-]?key)"
    rf"(?:[_-]|(?-i:(?<=[a-z])(?=[A-Z])))(?!{_DESCRIBING})\w{{1,24}}|{_STEM}"
)
_NAMED = b"(?:%b)" % SECRET_NAME.encode()
# In each, the last group that took part is the secret.
_NAMED_SECRETS = (
    # Settings, JSON and source code.
    rb"""(?i)%b["']?[ \t]{0,8}(?:=>|[=:,])[ \t]{0,16}(?:"((?:\\.|[^"\\\r\n])+)"|'([^'\r\n]+)')""" % _NAMED,
    rb"""(?i)%b[ \t]{0,8}[=:][ \t]{0,8}(?:(?:basic|bearer) )?([^\s"'&<>;,]+)""" % _NAMED,
    rb'(?i)%b"\s{0,8}:\s{0,40}(?:"((?:\\.|[^"\\\r\n])+)"|([0-9]{4,}))' % _NAMED,
    rb"(?i)%b%%3D((?:(?!%%26)[\w.%%-])+)" % _NAMED,
    rb"(?i)(?<![\w-])--[\w-]{0,24}%b ([^\s\"'<-][^\s\"'<]*)" % _NAMED,
    # In a configuration file the value runs to the end of its line, whatever it holds.
    rb"(?im)^[ \t]{0,16}[\w.-]{0,40}(?:(?<!by)pass(?:word|wd)?|secret)[ \t]{0,8}[=:][ \t]{0,8}([^\r\n]+)",
    rb"(?im)%b:(?: [|>]-?)?\r?\n[ \t]{1,40}([^\s:<]+)\r?$" % _NAMED,
    rb"(?im)(?:^(?:requirepass|masterauth)|\blogin \S{1,80}\s{1,8}password) (\S+)",
    # Markup, with the name before or after the value.
    rb"""(?i)%b["'][^<>]{0,80}?\b(?:value|content)=["']([^"']+)""" % _NAMED,
    rb"""(?i)\b(?:value|content)=["']([^"']+)["'][^<>]{0,80}?\bname=["'][\w.-]{0,40}?%b["']""" % _NAMED,
    rb'(?i)"value" ?: ?"([^"]+)",\s{0,40}"(?:name|key)" ?: ?"[\w.-]{0,40}?%b"' % _NAMED,
    rb"(?i)%b>(?:<!\[CDATA\[([^\]]+)|([^<>\r\n]+)</)" % _NAMED,
)
# These need no name.
SECRET_FORMS = (
    # Logins in URLs.
    rb":\\?/\\?/[^\s/:@\"]{0,80}:([^\s/\"]{1,200})@",
    rb"://([\w-]{10,200})@",
    # Hashes, keys and tokens of well-known forms.
    rb"\$(?:[156y]|2[aby]|apr1|argon2id?|[PHS])\$([\w./$=,+]{8,})",
    rb"PRIVATE KEY-----([A-Za-z0-9+/=\s\\]+)",
    rb"\beyJ([\w-]{8,2000}\.[\w-]{8,8000}\.[\w-]*)",
    rb"\b(?:AKIA|ASIA|AIza|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk_(?:live|test)_)([\w-]{12,})",
    rb"\bsk-([\w-]{20,})",
    rb"hooks\.slack\.com/services/([\w/]+)",
    rb"(?i)\b(?:bearer|basic) (?=[a-z]{0,64}[0-9=_.-])([\w.~+/=-]{8,})",
)
SECRETS_IN_TEXT = (*_NAMED_SECRETS, *SECRET_FORMS)


def holds_secret(name: str) -> bool:
    """Whether a header or a field of this name usually holds a credential."""
    return bool(re.search(f"(?i)(?:{SECRET_NAME}|cookie2?)$", name))

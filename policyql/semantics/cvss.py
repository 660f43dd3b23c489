"""The CVSS vectors that FIRST's specifications allow, as one regular expression."""

# Each metric with its values, in the order of the specification.
_BASE_2 = "AV:[LAN] AC:[HML] Au:[MSN] C:[NPC] I:[NPC] A:[NPC]"
_OPTIONAL_2 = (
    "E:(?:U|POC|F|H|ND) RL:(?:OF|TF|W|U|ND) RC:(?:UC|UR|C|ND) "
    "CDP:(?:N|L|LM|MH|H|ND) TD:(?:[NLMH]|ND) CR:(?:[LMH]|ND) IR:(?:[LMH]|ND) AR:(?:[LMH]|ND)"
)
_BASE_3 = "AV:[NALP] AC:[LH] PR:[NLH] UI:[NR] S:[UC] C:[HLN] I:[HLN] A:[HLN]"
_OPTIONAL_3 = (
    "E:[XHFPU] RL:[XUWTO] RC:[XCRU] CR:[XHML] IR:[XHML] AR:[XHML] "
    "MAV:[XNALP] MAC:[XLH] MPR:[XNLH] MUI:[XNR] MS:[XUC] MC:[XNLH] MI:[XNLH] MA:[XNLH]"
)
_BASE_4 = "AV:[NALP] AC:[LH] AT:[NP] PR:[NLH] UI:[NPA] VC:[HLN] VI:[HLN] VA:[HLN] SC:[HLN] SI:[HLN] SA:[HLN]"
_OPTIONAL_4 = (
    "E:[XAPU] CR:[XHML] IR:[XHML] AR:[XHML] MAV:[XNALP] MAC:[XLH] MAT:[XNP] MPR:[XNLH] MUI:[XNPA] "
    "MVC:[XNLH] MVI:[XNLH] MVA:[XNLH] MSC:[XNLH] MSI:[XNLHS] MSA:[XNLHS] "
    "S:[XNP] AU:[XNY] R:[XAUI] V:[XDC] RE:[XLMH] U:(?:X|Clear|Green|Amber|Red)"
)


def _in_order(base: str, optional: str) -> str:
    return "/".join(base.split()) + "".join(f"(?:/{metric})?" for metric in optional.split())


def _in_any_order(base: str, optional: str) -> str:
    metrics = [*base.split(), *optional.split()]
    # First, since it bounds the length of what the other two search.
    all_known = rf"(?=(?:/(?:{'|'.join(metrics)})){{1,{len(metrics)}}}\Z)"
    base_complete = "".join(f"(?=.*/{metric})" for metric in base.split())
    none_repeated = r"(?!.*(?P<metric>/\w+:).*(?P=metric))"
    return f"{all_known}{base_complete}{none_repeated}.*"


# Only versions 3.0 and 3.1 leave the order free.
VECTOR = "|".join(
    (
        r"(?:CVSS:2\.0/)?" + _in_order(_BASE_2, _OPTIONAL_2),
        r"CVSS:3\.[01]" + _in_any_order(_BASE_3, _OPTIONAL_3),
        r"CVSS:4\.0/" + _in_order(_BASE_4, _OPTIONAL_4),
    )
)

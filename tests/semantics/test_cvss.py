import pytest

import policyql
from tests.support import rule_with

V2 = "AV:N/AC:L/Au:N/C:P/I:N/A:N"
V3 = "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:N/A:N"
V4 = "CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:H/VI:N/VA:N/SC:N/SI:N/SA:N"


def errors_for(vector):
    text = rule_with(f'cvss: "{vector}" http a {{ GET "/a" match body contains "acme_worker_pool" }}')
    return [found.code for found in policyql.check(text) if found.severity == "error"]


@pytest.mark.parametrize(
    "vector",
    [
        V2,
        f"CVSS:2.0/{V2}/E:POC/RL:OF/RC:UR/CDP:LM/TD:ND/CR:M/IR:L/AR:H",
        V3,
        "CVSS:3.0/A:N/I:N/C:H/S:U/UI:N/PR:N/AC:L/AV:N",
        "CVSS:3.1/RL:O/S:U/AV:N/AC:L/MAV:X/PR:H/UI:N/C:L/I:L/A:N/E:F",
        f"{V3}/E:X/RL:W/RC:R/CR:H/IR:M/AR:L/MAV:P/MAC:H/MPR:L/MUI:R/MS:C/MC:N/MI:L/MA:H",
        V4,
        f"{V4}/E:A/CR:X/MAT:P/MSI:S/S:P/AU:Y/R:I/V:C/RE:M/U:Amber",
    ],
)
def test_a_valid_vector_is_accepted(vector):
    assert errors_for(vector) == []


@pytest.mark.parametrize(
    "vector",
    [
        *(f"{base}/{more}" for base in (V2, V3, V4) for more in ("AV:N", "E:U/E:U", "ZZ:N", "E:Q", "")),
        *(base.replace("/AC:L", "") for base in (V2, V3, V4)),
        *(base.replace("AV:N/AC:L", "AC:L/AV:N") for base in (V2, V4)),
        V3.replace("AV:", "MAV:"),
        f"{V3}/C:L",
        f"{V3}/AT:N",
        f"{V3}\\n",
        f"{V4}/U:Red/E:A",
        f"{V4}/MSC:S",
    ],
)
def test_a_missing_repeated_unknown_or_misplaced_metric_is_refused(vector):
    assert errors_for(vector) == ["bad-metadata"]

"""Words that harmless servers use all the time."""


def _words(text: bytes) -> frozenset[bytes]:
    return frozenset(text.split())


# Markup, JSON envelopes and small words. Even a run of them says little.
FILLER = _words(
    b"""a an and are as at be body by can class code com content css data div doctype encoding error false
    for form from has have head href html http https id if img in input is it js json link message meta msg
    no not null of ok on or script span src status style success text that the this title to true type utf
    was with www xml yes you your"""
)

COMMON = FILLER | _words(
    b"""about access account accounts action active add address admin administration administrator all
    allow allowed api app application applications auth authenticated authentication author authorization
    available back backup bad blog build button cache change charset check click client command company
    complete completed config configuration configurations configure configured congratulations connected
    connection console contact cookie copyright count create created credentials current dashboard database
    date db debug default delete deleted denied description details device directory disabled document
    documentation domain done download edit email empty enable enabled enter environment errors event
    example exception executed export fail failed failure false field file filename files find first
    forbidden found function general group hello help home host hostname image import index info
    information install installed internal invalid item items key keys language last level license list
    local localhost location log logged login logout logs mail main manage management manager menu method
    mode model more name names network new news next none number object online open option options order
    output page pages panel pass password passwords path permission php please policy port portal post
    powered privacy private product profile project properties public query read ready register report
    request required reset resource response result results return role root running save saved search
    secret secure security select send server service services session set setting settings setup shell
    show sign site size source sql start state string stylesheet submit subscribe succeeded successful
    successfully support system table terms test time timestamp token tools total unauthorized unknown
    update updated upload uploaded url user username users valid value version versions view viewport
    vulnerability vulnerable warning web website welcome window"""
)
# More of the same: everyday English, the words of programs and their settings, and stock cookies' names.
COMMON |= _words(
    b"""accept accepted activity added addresses advanced after agent alert alias already also amount
    another answer any archive area args arguments array article asset assets attribute attributes audio
    audit auto automatic availability avatar background base basic been before begin between binary block
    blocked board book boolean bottom branch browser bucket business bytes calendar call callback camera
    cancel cannot card cart catalog categories category center certificate changed changes channel chat city
    clear close closed cloud cluster collection color column columns commands comment comments commit common
    community component components computer confirm connect connections const container contents context
    continue control controller core correct could country cpu custom customer customers databases
    days define defined demo dependencies deploy deployment design desktop destination detail detected dev
    developer development devices dir directories disable disk display docs documents does down downloads
    driver duration dynamic each editor element emails encrypted end endpoint endpoints engine english
    enterprise entries entry env events exec execute exist exists exit expired expires extension extensions
    external fatal feature features feed feedback fields filter finished firmware folder folders font fonts
    footer force format forum forward framework free full gateway generated generator get gid global good
    groups guest guide handler hash header headers health height here hidden history hosts icon identity
    images include incorrect init inline insert installation installer instance instances integer interface
    internet into issue issues job jobs join kill label labels lang latest layout learn left length library
    limit line lines links listen listing live load loading locale lock logger logging logo logoff logon
    long machine maintenance manual map master max media member members memory messages metadata methods
    metrics min missing mobile modified module modules monitor monitoring must native navigation need node
    normal note notes notice notification notifications now null object objects off office offline
    only operation operations organization origin other overview owner package packages param parameter
    parameters params parent parse passwd paths payment pending people performance permissions person phone
    platform player plugin plugins policies pool ports posts power preferences preview price primary print
    priority problem process processing production products program progress projects property protected
    protocol provider proxy publish pwd queue quick range real reason received record records recovery
    redirect reference refresh region registered registration registry release remote remove removed replace
    reports repository requests require resources restart restore review right roles route router routes
    rows rule rules run runtime sample schedule schema scope screen scripts secrets section see selected
    sent serial servers sessions share shared shop should signin signup simple since sites social software
    some sort space stack standard started static statistics stats step stop storage store stream subject
    summary switch sync syntax systems tables tag tags target task tasks team temp template templates
    testing tests than thank thanks theme themes then there these thread timeout timezone today tokens tool
    top topic trace track transfer try types uid unable undefined under unexpected unit updates upgrade
    uploads uptime uri usage use used userid using util uuid validation values variable variables vendor
    verify video virtual volume wait were what when where which while widget width will wireless without
    work worker workspace world would write wrong year zone
    aspsessionid cfid cftoken csrf csrftoken jsessionid phpsessid sessid sessionid sid xsrf"""
)

# What stock error, login and block pages say, as lower-case words with single spaces.
STOCK_PHRASES = frozenset(
    phrase.replace(b"_", b" ")
    for phrase in _words(
        b"""200_ok http_1.1_200 http_1.1_200_ok http_1.0_200_ok 302_found 400_bad_request 401_unauthorized
        403_forbidden 404_not_found 500_internal_server_error access_denied all_rights_reserved
        an_error_occurred bad_request command_executed_successfully doctype_html file_not_found
        forgot_password forgot_your_password internal_server_error log_in method_not_allowed not_found
        page_not_found permission_denied please_log_in please_sign_in powered_by privacy_policy remember_me
        service_unavailable sign_in something_went_wrong type_password input_type_password xml_version
        xml_version_1.0 xml_version_1.0_encoding_utf_8"""
    )
)

# Short or ordinary, but in this spelling they mark source code or a directory listing.
SIGNATURES = (b"<?php", b"<?=", b"Index of")

MEDIA_WORDS = _words(
    b"""8 application charset content css html image javascript json octet plain png stream text type utf x
    xhtml xml"""
)

# Headers that describe any response, and headers that most servers or applications add.
FRAMING_HEADERS = frozenset(
    ["accept-ranges", "connection", "content-encoding", "content-length", "content-type", "date", "etag",
     "expires", "last-modified", "transfer-encoding", "vary"]
)  # fmt: skip
USUAL_HEADERS = FRAMING_HEADERS | {
    "cache-control", "location", "pragma", "server", "set-cookie", "www-authenticate", "x-powered-by",
}  # fmt: skip
# So many sites send these that their presence singles none out, though their value or absence may.
WIDESPREAD_HEADERS = frozenset(
    ["age", "alt-svc", "content-language", "content-security-policy", "referrer-policy",
     "strict-transport-security", "via", "x-cache", "x-content-type-options", "x-frame-options",
     "x-request-id", "x-xss-protection"]
)  # fmt: skip

"""The little English that searching needs, beyond what the stemmer knows."""

# A question's words that say nothing of its subject. The last two lines have the verbs that frame
# it, as in "what did I say about", and what contractions split into.
STOP_WORDS = frozenset(
    """
    a an the this that these those some any each every either neither both all such other another
    i me my mine myself we us our ours ourselves you your yours yourself he him his himself she her
    hers herself it its itself they them their theirs themselves
    what which who whom whose when where why how
    am is are was were be been being do does did doing done have has had having
    will would shall should can could might must
    about above after against among around as at before below between by during for from in into of
    off on onto out over since than through to toward towards under until up upon with within
    and but or nor so if because while although whether then there here not no
    also just very too ever quite rather much many more most
    say says said tell told mention mentions mentioned discuss discussed talk talked
    s t d m ll re ve don doesn didn isn aren wasn weren hasn haven hadn couldn wouldn shouldn
    """.split()  # noqa: SIM905
)

MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)

# A question says "did I buy", and its answer "I bought". The stemmer joins only regular forms.
# Forms that are more often another word, such as "left", "lay" and "bit", are not here.
_IRREGULAR = """
    become/became begin/began/begun blow/blew/blown break/broke/broken bring/brought build/built
    burn/burnt buy/bought catch/caught choose/chose/chosen come/came deal/dealt dig/dug
    draw/drew/drawn dream/dreamt drink/drank/drunk drive/drove/driven eat/ate/eaten
    fall/fell/fallen feed/fed feel/felt fight/fought find/found fly/flew/flown
    forget/forgot/forgotten forgive/forgave/forgiven freeze/froze/frozen get/got/gotten
    give/gave/given go/goes/went/gone grow/grew/grown hang/hung hear/heard hide/hid/hidden
    hold/held keep/kept know/knew/known lead/led learn/learnt lend/lent lose/lost make/made
    mean/meant meet/met pay/paid rebuild/rebuilt rewrite/rewrote/rewritten ride/rode/ridden
    run/ran say/said see/saw/seen seek/sought sell/sold send/sent shake/shook/shaken shoot/shot
    show/shown sing/sang/sung sink/sank/sunk sit/sat sleep/slept speak/spoke/spoken spend/spent
    stand/stood steal/stole/stolen stick/stuck swim/swam/swum take/took/taken teach/taught
    tell/told think/thought throw/threw/thrown understand/understood wake/woke/woken
    wear/wore/worn win/won write/wrote/written
    child/children foot/feet knife/knives man/men mouse/mice person/people tooth/teeth
    wife/wives woman/women
"""
# Each irregular word's forms, by any one of them.
FORMS = {form: word.split("/") for word in _IRREGULAR.split() for form in word.split("/")}

# Contractions that spell another word without their apostrophe, like "we'll", are not here.
_CONTRACTED = """
    ain't aren't can't couldn't didn't doesn't don't hadn't hasn't haven't isn't mightn't mustn't
    needn't shan't shouldn't wasn't weren't won't wouldn't
    i'm i've you're you've you'll you'd he's he'd she's it'll it'd we've
    they're they've they'll they'd that's that'll there's here's what's what're who's who've
    where's when's why's how's could've should've would've might've must've y'all o'clock ma'am
"""
# The two words that each contraction splits into, by its spelling without the apostrophe.
CONTRACTIONS = {word.replace("'", ""): tuple(word.split("'")) for word in _CONTRACTED.split()}

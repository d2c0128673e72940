"""Messages that some runtimes hand to a script as if they were an agent's answer.

The prelude gets these very patterns, so each must mean the same in Python and in JavaScript.
"""

import re

# "You've hit your session limit · resets 7:52am (UTC)", "5-hour limit reached", "You're out of extra usage"
LIMIT_MESSAGE = re.compile(
    r"^(?:you.ve (?:hit|reached) your [\w '-]{0,40}limit|(?:claude ai )?(?:usage|5-hour|weekly|session) limit reached"
    r"|you.re out of (?:extra )?usage(?: credits)?)(?:\.?$|\s?[·∙|].{0,200}$|\. (?:Resets|Run /|Visit ).{0,200}$)",
    re.IGNORECASE,
)
# "API Error: 529 Overloaded", "Prompt is too long", "Invalid API key · Please run /login"
API_ERROR_MESSAGE = re.compile(
    r"^(?:(?:Please run /login · )?API Error(?:: | \().{0,600}$|(?:Prompt is too long|Request timed out"
    r"|Credit balance is too low|(?:Invalid API key|Not logged in|OAuth token \w+)(?: · .{0,80})?)\.?$)"
)
# An agent may begin its own answer with an error's words. More than twelve words and no JSON is taken for that.
PROSE = re.compile(r"^(?:[^\s{]+\s+){12}[^{]+$")

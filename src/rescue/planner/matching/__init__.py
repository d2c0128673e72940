"""Which call is this? Filling a gap or editing the script can change a call's number, label and prompt.

Every answer to that question is given here. They differ in what is at hand when it is asked:

    binding    a replay of the run as it happened   which recorded call was each agent()?
    pairing    a rehearsal of the relaunch          which agent() has a recorded call become?
    fallbacks  the relaunch itself, in prelude.js   which agent() is the one that was foreseen?
    marks      a later plan                         which call is the one that the person chose?
"""

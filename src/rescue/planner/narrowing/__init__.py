"""A verdict for each call: is it reused, run, or left as it failed?

Calls cannot be cut out of a script, since scripts build their prompts from earlier results. So the original runs again
whole, behind an agent() that answers from a table of recorded results. Narrowing is choosing that table:

1. `replay.history` plays the run as it happened, which says which agent() each recorded call was.
2. `draft` makes a table: a completed call is answered with its result, and a gap is left live.
3. `rehearsal` plays that table with a stand-in success for each live call. The whole of it (`filled`) shows which
   calls the relaunch will make. The part before the first stand-in (`certain`) shows those that no gap can change.
4. `draft` revises the table and goes back to 3, until nothing changes or eight times.
   A call that the person kept or skipped gets a way to be recognised under a new prompt. And a call whose real input
   was the shared checkout (a test, a review, a commit of everything) is made live if a gap before it edits that.
   In an edited script, so is one whose result no longer fits its schema, or that was kept for another prompt.
5. `verdicts` reads each call's fate off the last rehearsal.

For example, b meets a usage limit here, so the script gets null for it and goes on:

    const a = await agent('find bugs')
    const b = await agent('find more')
    const s = await agent(`sum up ${a} ${b}`)
    const t = await agent('tidy the docs')

The table answers a, s and t, and leaves b live. The rehearsal asks for a and b, and then for "sum up A <a result>".
Nothing answers that, since s was recorded for "sum up A null". `matching` sees that it comes from the place in
the script that s came from, so it is s with a new prompt. Last it asks for t, which the table answers. The verdicts:

    a  reuse  reached before any stand-in
    b  run    a gap
    s  run    its prompt will be different; its note says what it published the first time
    t  reuse  reached, though only after a stand-in, so it is flagged `after_gap`

If `rescue finish` revives b, its result is in the table too. But the script has never seen it, so step 1 still gives
the null, and the result is released last, as a live one would be. The verdicts on s and t are then the same.

The entry for s stays in the table, unused. A verdict is a forecast: at the relaunch, the prompts alone decide.
"""

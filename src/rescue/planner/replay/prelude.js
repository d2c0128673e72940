// The prelude answers the script's calls from recorded results, and starts a real agent only for what is left.
//
// Nothing here is called by the names of the runtime's two functions: the approval dialog would list it as a step.

function fingerprint(text) {
  const plain = text
    .replace(/\r\n|[\r\v\f\x1c-\x1e\x85\u2028\u2029]/g, '\n')
    .replace(/[\ud800-\udfff]/gu, '\ufffd')
  let a = 1
  let b = 1
  for (let i = 0; i < plain.length; i++) {
    const unit = plain.charCodeAt(i)
    a = (a * 65536 + unit) % 137438953447
    b = (b * 65536 + unit) % 137438953441
  }
  return a.toString(16).padStart(10, '0') + b.toString(16).padStart(10, '0')
}

const optionsText = o => JSON.stringify([o?.agentType, o?.effort, o?.isolation, o?.model, o?.schema])
const workflowName = ref => (typeof ref === 'string' ? ref : String(ref?.scriptPath ?? ref?.name))
const copyOf = value => (value === undefined ? value : JSON.parse(JSON.stringify(value)))

// Some runtimes return a limit message or an error as if it were the answer.
function isLost(result, patterns) {
  if (typeof result !== 'string') return result === null
  const text = result.trim()
  const matches = ([source, flags]) => new RegExp(source, flags).test(text)
  if (!text || matches(patterns.review) || matches(patterns.limit)) return true
  return matches(patterns.apiError) && !matches(patterns.prose)
}

function grouped(items, keyOf) {
  const groups = new Map()
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), [])
    groups.get(keyOf(item)).push(item)
  }
  return groups
}

function isAlike(fallback, call) {
  if (!call.prompt.startsWith(fallback.opens) || !call.prompt.endsWith(fallback.ends ?? '')) return false
  if (fallback.labelEnds === undefined) return call.label === fallback.label
  return call.label.startsWith(fallback.label) && call.label.endsWith(fallback.labelEnds)
}

// Hands each entry out once, to the call that it was recorded for.
function matcher(entries) {
  const unused = new Set(entries)
  const byPrompt = grouped(entries, entry => entry.prompt)
  const toLetPass = new Map(entries.filter(entry => entry.fallback).map(entry => [entry, entry.fallback.place]))
  const byLabel = grouped(toLetPass.keys(), ({ fallback }) => (fallback.labelEnds === undefined ? fallback.label : null))
  function take(entry) {
    unused.delete(entry)
    return entry
  }
  const fits = (entry, call) =>
    unused.has(entry) &&
    (!entry.sameLabel || entry.label === call.label) &&
    (!entry.options || entry.options === fingerprint(optionsText(call.options)))
  // Counts the call among its like, and returns the entries whose turn that makes it.
  function count(call) {
    const due = []
    for (const entry of [...(byLabel.get(call.label) ?? []), ...(byLabel.get(null) ?? [])]) {
      if (!(unused.has(entry) || entry.fallback.repeats) || !isAlike(entry.fallback, call)) continue
      const place = toLetPass.get(entry)
      if (place <= 0) due.push(entry)
      toLetPass.set(entry, place - 1)
    }
    return due
  }
  return {
    unused,
    fallbacks: toLetPass.size,
    count,
    exact: call => take(byPrompt.get(call.fingerprint)?.find(entry => fits(entry, call))),
    // Filling a gap can change a prompt or a label. Such a call is known by what stays, and its place among its like.
    loose(call) {
      const due = count(call)
      return take(due.find(entry => unused.has(entry)) ?? due[0])
    },
  }
}

// Scripts share state between branches, so the order of results shapes later prompts.
// Each timer turn releases one: of those waiting, the one that first arrived earliest.
function releaser(later, whenIdle) {
  const waiting = []
  const turn = () => {
    waiting.pop().release()
    if (waiting.length) later(turn, 0)
    else whenIdle(() => waiting.length > 0)
  }
  return arrived =>
    new Promise(release => {
      let low = 0
      for (let high = waiting.length; low < high; ) {
        const middle = (low + high) >> 1
        if (waiting[middle].arrived > arrived) low = middle + 1
        else high = middle
      }
      waiting.splice(low, 0, { arrived, release })
      if (waiting.length === 1) later(turn, 0)
    })
}

// A budget that also counts the reused work. The readings that went into recorded prompts are given again.
function budgetOf(real, readings, reused) {
  let place = 0
  let offset = 0
  const counted = () => real.spent() + reused() + offset
  return {
    get total() {
      return real.total
    },
    remaining: () => (real.total == null ? real.remaining() : Math.max(0, real.total - counted())),
    spent() {
      const recorded = readings[place++]
      if (recorded !== undefined) offset += recorded - counted()
      real.read?.(counted())
      return counted()
    },
  }
}

// A script may also reach these as properties of globalThis.
function enter(script, names) {
  const globals = new Proxy(names, {
    get: (_, name) => (Object.hasOwn(names, name) ? names : globalThis)[name],
    set: (_, name, value) => Reflect.set(Object.hasOwn(names, name) ? names : globalThis, name, value),
    has: (_, name) => name in names || name in globalThis,
  })
  return script(names.agent, names.workflow, names.args, names.budget, globals)()
}

function narrow(plan, runtime) {
  const completed = matcher([...plan.completed].sort((a, b) => a.turn - b.turn))
  const notes = matcher(plan.notes)
  const orders = matcher(plan.orders ?? [])
  const inOrder = releaser(runtime.setTimeout, endIfOnlyParkedCallsAreLeft)
  const maxParallel = plan.unattended?.maxParallel ?? plan.maxParallel
  const failed = []
  const notStarted = []
  const queue = []
  const running = new Set()
  let failuresInARow = 0
  let started = 0
  let reusedTokens = 0
  const budget = budgetOf(runtime.budget, plan.spent, () => reusedTokens)
  let parked = 0
  let children = 0
  let cutShort = false
  let stopped = false
  let begun = false
  let ended = false
  let giveUp
  const givenUp = new Promise(resolve => (giveUp = resolve))

  function briefed(call, note = plan.wording.unforeseen) {
    const others = plan.published.filter(item => item.call !== note?.call).map(item => item.text)
    const published = others.length && [plan.wording.published, ...others].join('\n')
    const parts = [plan.wording.request, note?.text, published, plan.wording.correction]
    const options = note?.changes ? { ...call.options, ...note.changes } : call.options
    if (!parts.some(Boolean)) return [call.original, options]
    const text = call.prompt + plan.wording.heading + [...parts, plan.wording.facts].filter(Boolean).join('\n\n')
    // Without a label the runtime would make one from the start of the prompt, note and all.
    return [text, { ...options, label: call.name }]
  }

  // With nobody there, a lost result is kept from the script, so that nothing is started on the strength of it.
  // `rescue finish` then revives or retries the call, and launches again.
  async function attempt({ call, note, order, resolve, reject }) {
    let result = null
    let settle = () => resolve(result)
    try {
      result = await runtime.start(...(order?.start ?? briefed(call, note)))
    } catch (error) {
      settle = () => reject(error)
    }
    const lost = runtime.isLost(result)
    if (lost && plan.unattended) park()
    else settle()
    if (lost) failed.push(call.name)
    failuresInARow = lost ? failuresInARow + 1 : 0
    if (!stopped && plan.stopAfter && failuresInARow >= plan.stopAfter) {
      stopped = true
      runtime.log(`rescue: ${failuresInARow} agents failed in a row, so no more will be started.`)
    }
  }

  // A headless runtime goes on starting agents after a limit, so it is handed only a few at a time.
  function dispatch() {
    while (queue.length && !ended && (stopped || running.size < maxParallel)) {
      const next = queue.shift()
      if (stopped) holdBack(next)
      else start(next)
    }
  }

  function start(next) {
    const job = attempt(next).then(() => {
      running.delete(job)
      dispatch()
    })
    running.add(job)
    if (++started === plan.maxCalls) stopped = true
  }

  function holdBack(next) {
    notStarted.push(next.call.name)
    if (notStarted.length <= 5000) next.resolve(null)
    else giveUp(null) // the script retries for ever
  }

  function park() {
    parked++
    return inOrder(Infinity).then(() => new Promise(() => {}))
  }

  function endIfOnlyParkedCallsAreLeft(hasMoreToRelease) {
    if (!parked) return
    runtime.setTimeout(() => {
      if (!begun || ended || running.size || children || hasMoreToRelease()) return
      cutShort = true
      giveUp(null)
    }, 0)
  }

  // The runtime knows a staged agent by a key that depends on every call before it, and that holds only outside
  // `parallel` and `pipeline`. So the script begins only once the last of these has started.
  async function startRevivals() {
    for (const order of plan.orders.filter(order => order.start)) {
      const call = { name: order.start[1].label }
      order.result = new Promise((resolve, reject) => queue.push({ call, order, resolve, reject }))
    }
    dispatch()
    while (queue.length) await Promise.race(running)
  }

  async function answer(original, options) {
    const prompt = String(original)
    const label = String(options?.label ?? '')
    const name = label || prompt.slice(0, 60).replace(/\s+/g, ' ').trim()
    const call = { original, prompt, options, label, name, fingerprint: (runtime.identify ?? fingerprint)(prompt) }
    let entry = completed.exact(call)
    let note = !entry || entry.live ? notes.exact(call) : undefined
    const order = !entry || entry.live ? orders.exact(call) : undefined
    if (order?.park) return park()
    if (!entry && !note && !order?.start && completed.fallbacks + notes.fallbacks) {
      await inOrder(-Infinity) // a call made in the same turn may have the exact prompt, and the better claim
      entry = completed.loose(call)
      note = entry ? undefined : notes.loose(call)
    } else if (!entry) {
      completed.count(call)
      notes.count(call)
    }
    if (entry) runtime.matched?.(options, entry)
    if (entry && !entry.live) {
      if (entry.held) notStarted.push(name)
      await inOrder(entry.arrived)
      reusedTokens += entry.spent ?? 0
      if ('throws' in entry) throw new Error(entry.throws)
      return entry.output
    }
    if (!order && plan.unattended?.parkTheRest) return park()
    try {
      if (order?.start) return await order.result
      return await new Promise((resolve, reject) => {
        queue.push({ call, note, resolve, reject })
        dispatch()
      })
    } finally {
      await inOrder(Infinity)
    }
  }

  async function nest(ref, args) {
    const child = plan.children.get(workflowName(ref))
    if (!child) {
      children++
      try {
        return await runtime.startChild(ref, args)
      } finally {
        children--
        await inOrder(Infinity)
      }
    }
    const tooDeep = () => Promise.reject(new Error('A workflow nests one level only'))
    return copyOf(await enter(child, { agent: answer, workflow: tooDeep, args: copyOf(args), budget }))
  }

  // The runtime will say "completed" whatever happened.
  function report() {
    const say = (what, names) => names.length && runtime.log(`rescue: ${what}: ${names.slice(0, 200).join(', ')}`)
    const unstarted = [...notStarted, ...queue.map(next => next.call.name)]
    say(`${failed.length} still missing`, failed)
    say(`${unstarted.length} not started`, unstarted)
    say('notes that found nobody', [...notes.unused].map(note => note.name))
    if (cutShort) runtime.log(plan.cutShort)
    const rest = failed.length + unstarted.length + parked
    runtime.log(rest ? plan.callsAreMissing : 'rescue: no call is missing.')
  }

  async function run(script, args) {
    if (plan.unattended) await startRevivals()
    begun = true
    try {
      const result = enter(script, { agent: answer, workflow: nest, args, budget })
      if (parked) inOrder(Infinity) // the script may wait only for calls that were parked before it began
      return await Promise.race([result, givenUp])
    } finally {
      // Ending now would interrupt the agents in flight, and their work would need rescue again.
      ended = true
      await Promise.all(running)
      report()
    }
  }

  return { answer, budget, run }
}

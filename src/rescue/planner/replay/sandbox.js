// A model of the Workflow runtime for QuickJS. It follows prelude.js in one scope, and answers through its narrow().
//
// QuickJS cannot call Python while it has a time limit. So whatever the script asks for waits in `outbox`, and
// Python answers after the pending jobs have run and before the next timer fires. The script cannot tell.

const { parse, stringify } = JSON
const MAX_ITEMS = 4096
const asks = []
const childAsks = []
const indexOf = new Map() // an ask's place, by its own copy of its options
const emptyOutbox = () => ({ asks: [], children: [], matched: [], settled: [] })
let outbox = emptyOutbox()
let timers = []
let clock = 0
let timerCount = 0
let ending = null
let readsBudget = false
const spent = []
let lacks = '' // something of the runtime's that this engine has not, or has only roughly
let usesTimers = false
let currentPhase = ''
let narrowed, fillGaps, standIns, identity
const never = () => new Promise(() => {})
const messageOf = error => String(error?.message ?? error)

// With no memory left even for an error, the engine throws null. It has no class for a full stack, so that error is
// provoked once more, to compare.
function isEngineLimit(error) {
  if (error === null || error instanceof InternalError) return true
  if (!(error instanceof RangeError)) return false
  const recurse = () => recurse() + 1
  try {
    recurse()
  } catch (overflow) {
    return error.message === overflow.message
  }
}

// The first set makes the forecast. Each of the others changes more, and so may lead down other branches.
const STAND_INS = [
  { text: '<a result>', number: 0, items: 0, flipped: false },
  { text: 'other words and more of them', number: 1, items: 0, flipped: false },
  { text: '7/third.try,\n8 lines', number: 2, items: 1, flipped: false },
  { text: '<a result>', number: 0, items: 0, flipped: true },
]

function standIn(schema, depth = 0) {
  const { text, number, items, flipped } = STAND_INS[standIns]
  if (depth > 12) return null
  if (schema?.const !== undefined) return schema.const
  if (schema?.enum?.length) return schema.enum.at(flipped ? -1 : 0)
  const choice = schema?.anyOf ?? schema?.oneOf ?? schema?.allOf
  if (choice?.length) return standIn(choice.find(option => option.type !== 'null') ?? choice[0], depth + 1)
  const type = [schema?.type].flat().find(name => name !== 'null') ?? (schema?.properties ? 'object' : 'string')
  const fields = Object.entries(schema?.properties ?? {})
  if (type === 'object') return Object.fromEntries(fields.map(([name, field]) => [name, standIn(field, depth + 1)]))
  if (type === 'array') {
    const length = (schema.minItems || 1) + (depth < 3 ? items : 0)
    return Array.from({ length }, () => standIn(schema.items, depth + 1))
  }
  if (type === 'boolean') return !flipped
  return type === 'number' || type === 'integer' ? (schema.minimum ?? 1) + number : text
}

function addTimer(callback, delay, ours) {
  const timer = { id: ++timerCount, at: clock + (Number(delay) || 0), callback, ours }
  timers.splice(timers.findLastIndex(other => other.at <= timer.at) + 1, 0, timer)
  return timer.id
}

// Says whose timer it was, so that a script which only polls can be left waiting.
function fireTimer() {
  const timer = ending ? undefined : timers.shift()
  if (!timer) return 'none'
  clock = timer.at
  try {
    timer.callback()
  } catch {} // an error in a timer reaches no part of the script
  return timer.ours ? 'release' : 'script'
}

function listOf(items, name) {
  if (!Array.isArray(items)) throw new TypeError(`${name}() expects an array`)
  if (items.length > MAX_ITEMS) throw new TypeError(`${name}() takes at most ${MAX_ITEMS} items`)
  return [...items]
}

function refuse(name) {
  throw new Error(`${name} is unavailable in workflow scripts`)
}

const RealDate = Date
Error.stackTraceLimit = 30
Math.random = () => refuse('Math.random()')
RealDate.now = () => refuse('Date.now()')
for (const name of ['queueMicrotask', 'performance', 'atob', 'btoa']) delete globalThis[name]

for (const name of ['Intl', 'Temporal'].filter(name => !(name in globalThis))) {
  Object.defineProperty(globalThis, name, {
    configurable: true,
    get() {
      lacks = name
      throw new InternalError(name)
    },
  })
}
for (const { prototype } of [String, Number, BigInt, RealDate]) {
  for (const name of Object.getOwnPropertyNames(prototype).filter(name => /^(toLocale|localeCompare)/.test(name))) {
    const rough = prototype[name]
    prototype[name] = function (...given) {
      lacks ||= name
      return rough.apply(this, given)
    }
  }
}

const noBudget = {
  get total() {
    readsBudget = true
    return null
  },
  remaining: () => Infinity,
  spent: () => 0,
  read: value => spent.push(value),
}

// What crosses parallel() or pipeline() is copied, and only plain data survives.
function plainCopy(value) {
  if (typeof value !== 'object' || value === null) return typeof value === 'function' ? undefined : value
  if (Array.isArray(value)) return value.map(plainCopy)
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, plainCopy(field)]))
}

Object.assign(globalThis, {
  Date: new Proxy(RealDate, { construct: (_, parts) => (parts.length ? new RealDate(...parts) : refuse('new Date()')) }),
  setTimeout(callback, delay) {
    usesTimers = true
    return addTimer(callback, delay, false)
  },
  clearTimeout: id => void (timers = timers.filter(timer => timer.id !== id)),
  console: Object.fromEntries(['log', 'info', 'warn', 'error', 'debug'].map(name => [name, () => {}])),
  log() {},
  phase: title => void (currentPhase = String(title)),
  agent(prompt, options) {
    const given = { ...copyOf(options) }
    const text = typeof prompt === 'string' ? prompt : '[object]'
    const [label, phase] = [String(given.label ?? ''), String(given.phase ?? currentPhase)]
    outbox.asks.push([text, label, phase, optionsText(given), stringify(given), new Error().stack])
    return new Promise(resolve => asks.push({ text, given, resolve }))
  },
  workflow(ref, args) {
    outbox.children.push([workflowName(ref), typeof ref === 'string' || !ref?.scriptPath])
    return new Promise(resolve => childAsks.push({ args: copyOf(args), resolve }))
  },
  async parallel(thunks) {
    const list = listOf(thunks, 'parallel')
    if (list.some(thunk => typeof thunk !== 'function')) throw new TypeError('parallel() expects functions, not promises')
    return Promise.all(list.map(thunk => (async () => thunk())().catch(() => null))).then(plainCopy)
  },
  async pipeline(items, ...stages) {
    const follow = async (item, index) => {
      let value = item
      for (const stage of stages) if (value !== null) value = await stage(value, item, index)
      return value
    }
    return Promise.all(listOf(items, 'pipeline').map((item, index) => follow(item, index).catch(() => null))).then(plainCopy)
  },
})

const commands = {
  start(setup, script) {
    fillGaps = setup.fillGaps
    standIns = setup.standIns
    const plan = { completed: setup.completed, notes: [], published: [], wording: {}, maxParallel: Infinity }
    narrowed = narrow({ ...plan, spent: setup.spent }, {
      budget: noBudget,
      start: async (_, options) => (fillGaps ? standIn(options.schema) : never()),
      setTimeout: callback => addTimer(callback, 0, true),
      isLost: result => result === null,
      identify: () => identity,
      matched: (options, entry) => outbox.matched.push([indexOf.get(options), entry.call]),
    })
    const args = setup.args === null ? undefined : parse(setup.args)
    enter(script, { agent, workflow, args, budget: narrowed.budget })
      .then(value => (ending = { how: 'returned', result: stringify(value) ?? null }))
      .catch(error => (ending = { how: isEngineLimit(error) ? 'limit' : 'threw', error: messageOf(error), stack: String(error?.stack) }))
  },
  answer({ first, identities }) {
    for (const [offset, known] of identities.entries()) {
      const { text, given, resolve } = asks[first + offset]
      const settled = () => outbox.settled.push(first + offset)
      identity = known
      indexOf.set(given, first + offset)
      const answer = narrowed.answer(text, given)
      answer.then(settled, settled)
      resolve(answer)
    }
  },
  child(_, script) {
    const { args, resolve } = childAsks.shift()
    const tooDeep = () => Promise.reject(new Error('workflow() nests one level only'))
    if (script) resolve(enter(script, { agent, workflow: tooDeep, args, budget: narrowed.budget }).then(copyOf))
    else resolve(fillGaps ? standIn() : never())
  },
  // Hand over what the script has asked for. If that is nothing, time moves on.
  step() {
    const collected = outbox
    outbox = emptyOutbox()
    return { ...collected, fired: collected.asks.length || collected.children.length ? 'none' : fireTimer() }
  },
  finish: () => ({ how: 'waiting', ...ending, readsBudget, usesTimers, spent, lacks }),
}

return (command, payload, script) => stringify(commands[command](payload, script) ?? null)

"""A Workflow's script at work in QuickJS."""

import json
import re
import time
from pathlib import Path

import quickjs

_SANDBOX = """
var requests = [], waiting = [], timers = [], logs = [], end = null, hasFannedOut = false, args
var budget = { total: null, spent: () => 0, remaining: () => Infinity }
var phase = () => {}, log = line => logs.push(String(line))
var setTimeout = (callback, delay = 0) => timers.push({ callback, at: Date.now() + delay }), clearTimeout = () => {}
var ask = request => new Promise((resolve, reject) => {
  requests.push(JSON.stringify({ ...request, id: waiting.push({ resolve, reject }) - 1 }))
})
var agent = (prompt, options = {}) => ask({ prompt, options, hasFannedOut })
var workflow = async (child, given) => (await ask({ child }))(given)
var parallel = thunks => {
  hasFannedOut = true
  return Promise.all(thunks.map(async thunk => { try { return await thunk() } catch { return null } }))
}
var pipeline = (items, ...stages) => parallel(items.map((item, index) => async () => {
  let value = item
  for (const stage of stages) if (value !== null) value = await stage(value, item, index)
  return value
}))
var fireTimer = () => {
  const due = timers.findIndex(timer => timer.at <= Date.now())
  if (due >= 0) timers.splice(due, 1)[0].callback()
  return due >= 0
}
"""


def _as_function(source):
    return "(args => (async () => { 'use strict';" + re.sub(r"(?m)^export ", "", source, count=1) + "\n})())"


class Script:
    """Only the thread that made it may use it."""

    def __init__(self, source, args):
        self._context = quickjs.Context()
        self._context.eval(_SANDBOX)
        if args is not None:
            self._context.eval(f"args = {json.dumps(args)}")
        ended = "result => end = { result }, error => end = { error: String(error) }"
        self._context.eval(f"(async () => eval({json.dumps(_as_function(source))})(args))().then({ended})")

    def value(self, expression):
        return json.loads(self._context.eval(f"JSON.stringify({expression})"))

    @property
    def seconds_to_a_timer(self):
        moments = self.value("timers.map(timer => timer.at)")
        return max(min(moments) / 1000 - time.time(), 0) if moments else None

    def run_until_idle(self):
        """Return the calls of agent() that it has made since the last time."""
        calls = []
        while True:
            while self._context.execute_pending_job():
                pass
            requests = [json.loads(request) for request in self.value("requests.splice(0)")]
            for request in requests:
                if "child" in request:
                    child = _as_function(Path(request["child"]["scriptPath"]).read_text())
                    self._context.eval(f"waiting[{request['id']}].resolve({child})")
                else:
                    calls.append(request)
            if not requests and not self._context.eval("fireTimer()"):
                return calls

    def resolve(self, call, value):
        self._context.eval(f"waiting[{call['id']}].resolve(JSON.parse({json.dumps(json.dumps(value))}))")

    def reject(self, call, message):
        self._context.eval(f"waiting[{call['id']}].reject(new Error({json.dumps(message)}))")

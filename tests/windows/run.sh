#!/usr/bin/env bash
# Run pytest with these arguments under the Wine that setup.sh has put into the folder $1.
set -euo pipefail
root=$1/debian
shift
project=$(cd "$(dirname "$0")/../.." && pwd)

rm -rf "$root/project"
mkdir "$root/project"
tar -C "$project" --exclude __pycache__ -c src tests playbooks fixtures pyproject.toml | tar -C "$root/project" -x
echo 'Z:\project\src' >"$root/opt/python/Lib/site-packages/rescue.pth"

# The mounts end with their namespace. The output goes to a file, since Wine's server would hold a pipe open.
status=0
unshare --mount sh -ec 'mount --rbind /dev "$0/dev"; mount --rbind /proc "$0/proc"; exec chroot "$0" "$@"' "$root" \
  env -i PATH=/usr/bin:/bin HOME=/root LANG=C.UTF-8 WINEPREFIX=/prefix WINEDEBUG=-all \
  WINEPATH='Z:\opt\git;Z:\opt\python;Z:\opt\python\Library\bin' RESCUE_RUNTIMES='Z:\opt\claude' \
  RESCUE_RECORD="${RESCUE_RECORD:-}" \
  sh -c 'cd /project; wine /opt/python/python.exe -m pytest -p no:cacheprovider "$@"; ended=$?; wineserver -k; exit $ended' \
  pytest "$@" </dev/null >"$root/pytest.log" 2>&1 || status=$?
cat "$root/pytest.log"
if [ -n "${RESCUE_RECORD:-}" ] && [ $status = 0 ]; then
  rm -rf "$project/fixtures/windows"
  cp -r "$root/project/fixtures/windows" "$project/fixtures/"
fi
exit $status

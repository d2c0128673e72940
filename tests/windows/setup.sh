#!/usr/bin/env bash
# Put Wine, and Windows builds of Python, git and Claude Code, into the folder $1. Each part is made once.
# It needs root on Debian for x86-64, npm, micromamba, and about 4 GB.
set -euo pipefail
place=$1
project=$(cd "$(dirname "$0")/../.." && pwd)
root=$place/debian
mkdir -p "$place"

# Debian 12's Wine 8 lacks a library that Claude Code needs, so Wine 10 comes from Debian 13.
if [ ! -e "$root/ready" ]; then
  command -v debootstrap >/dev/null || { apt-get update -qq && apt-get install -y -qq debootstrap; }
  [ -e "$root/etc/debian_version" ] || debootstrap --variant=minbase trixie "$root"
  sed -n 's/^deb /deb-src /p' "$root/etc/apt/sources.list" >"$root/etc/apt/sources.list.d/sources.list"
  cp /etc/hosts /etc/resolv.conf "$root/etc/"
  chroot "$root" sh -ec 'apt-get update -qq; apt-get install -y -qq --no-install-recommends \
    wine wine64 gcc-mingw-w64-x86-64-win32 libz-mingw-w64-dev make dpkg-dev xz-utils'
  touch "$root/ready"
fi

# No registry has Git for Windows. This build reaches no remote, and comes with no Git Bash.
if [ ! -e "$root/opt/git/git.exe" ]; then
  chroot "$root" sh -ec 'mkdir -p /opt/git /build; cd /build; apt-get source -qq git; cd git-*/
    for header in Security AclAPI Aclapi Windows; do
      lower=$(echo $header | tr A-Z a-z); echo "#include <$lower.h>" >compat/$header.h
    done
    make -s -j"$(nproc)" git.exe uname_S=MINGW uname_M=x86_64 uname_R=2 MSYSTEM=MINGW64 CFLAGS="-O0 -w" \
      CC=x86_64-w64-mingw32-gcc AR=x86_64-w64-mingw32-ar RC="x86_64-w64-mingw32-windres -O coff" \
      NO_CURL=1 NO_OPENSSL=1 NO_ICONV=1 NO_GETTEXT=1 NO_EXPAT=1 NO_PERL=1 NO_TCLTK=1 USE_LIBPCRE= USE_NED_ALLOCATOR=
    cp git.exe /usr/x86_64-w64-mingw32/lib/zlib1.dll /opt/git/
    cp /usr/x86_64-w64-mingw32/lib/libwinpthread-1.dll /usr/lib/gcc/x86_64-w64-mingw32/*-win32/libssp-0.dll /opt/git/ || true'
fi

if [ ! -e "$root/opt/python/python.exe" ]; then
  CONDA_OVERRIDE_WIN=10 micromamba create -q -y -p "$root/opt/python" --platform win-64 -c conda-forge python=3.12
fi
if [ ! "$root/opt/python/ready" -nt "$project/pyproject.toml" ]; then
  # pip goes by the markers of this system, so the packages that only Windows needs are named.
  python3 -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")' \
    <"$project/pyproject.toml" | sed 's/;.*//' >"$place/requirements.txt"
  python3 -m pip install -q --upgrade --target "$root/opt/python/Lib/site-packages" --platform win_amd64 \
    --python-version 3.12 --only-binary=:all: -r "$place/requirements.txt" colorama pytest pexpect pyte
  touch "$root/opt/python/ready"
fi

if [ ! -e "$root/opt/claude/2.1.358/ready" ]; then
  mkdir -p "$root/opt/claude/2.1.358"
  (cd "$root/opt/claude/2.1.358" && tar xzf "$(npm pack --silent @anthropic-ai/claude-code-win32-x64@2.1.358)" && rm ./*.tgz)
  touch "$root/opt/claude/2.1.358/ready"
fi

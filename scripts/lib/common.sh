# shellcheck shell=bash
# What every script starts with: strict mode, messages and shared settings.

set -euo pipefail

CHECKOUT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
export CHECKOUT

# Where the servers that Debian does not ship are kept between runs.
export REPLAPPLY_POSTGRES_CACHE=${REPLAPPLY_POSTGRES_CACHE:-/var/tmp/replapply-postgres}

# For a server built with sanitizers. PostgreSQL leaves its memory to exit(),
# handles a failed malloc(), and measures the stack by its variables' addresses.
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:detect_stack_use_after_return=0:abort_on_error=1:handle_abort=1
# Each new backend would otherwise fault in 256 MB before it reuses any memory.
ASAN_OPTIONS+=:quarantine_size_mb=8:malloc_context_size=4
export UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1

say() {
	printf '== %s\n' "$*" >&2
}

die() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
	exit 1
}

is_root() {
	[ "$(id -u)" -eq 0 ]
}

# Runs a command, and shows its output only if it fails.
quietly() {
	local output
	if ! output=$("$@" 2>&1); then
		printf '%s\n' "$output" >&2
		die "failed: $*"
	fi
}

# Prints the comment at the top of the running script.
usage() {
	sed -n '2,/^$/s/^# \{0,1\}//p' "$0"
}

# shellcheck shell=bash
# A temporary directory with private PostgreSQL installations and clusters, so
# that a script changes neither the system's PostgreSQL nor the checkout.

# Sets SANDBOX. It is removed on exit, unless KEEP_SANDBOX is set.
create_sandbox() {
	local variable
	# The caller's settings would aim clients at some other server.
	for variable in $(compgen -e -X '!PG[A-Z]*'); do
		unset "$variable"
	done
	unset MAKEFLAGS MAKELEVEL MFLAGS
	umask 022

	SANDBOX=$(mktemp -d -t replapply.XXXXXX)
	trap remove_sandbox EXIT
	trap 'exit 130' INT
	trap 'exit 143' TERM
	mkdir "$SANDBOX/tmp"
	hand_over "$SANDBOX"
	cd "$SANDBOX" || exit
}

remove_sandbox() {
	local pid_file
	cd "$SANDBOX" || exit
	while IFS= read -r pid_file; do
		unprivileged "$STAGED_BINDIR/pg_ctl" stop -D "${pid_file%/*}" \
			-m immediate >/dev/null 2>&1 || true
	done < <(find "$SANDBOX" -name postmaster.pid)
	if [ -n "${KEEP_SANDBOX-}" ]; then
		say "Kept $SANDBOX"
	else
		rm -rf "$SANDBOX"
	fi
}

# Fails if a log holds a sanitizer's report, a failed assertion or a warning of
# the server's own checks. A test may pass in spite of one, for the server
# restarts a worker that dies.
logs_are_clean() {
	local reports=(-e 'ERROR: AddressSanitizer' -e ': runtime error: ' -e '^TRAP: '
		-e 'WARNING: +(problem in alloc set|detected write past chunk end)'
		-e 'WARNING: .*( leak: |resource was not closed)')

	! grep -r -a -h -E -m 3 -B 3 -A 40 "${reports[@]}" \
		--include='*.log' --include='regress_log_*' "$SANDBOX"
}

# PostgreSQL refuses to run as root, so root runs it as "nobody".
unprivileged() {
	local switch_user=()
	if is_root; then
		switch_user=(setpriv --reuid=nobody --regid="$(id -g nobody)"
			--clear-groups env USER=nobody LOGNAME=nobody)
	fi
	"${switch_user[@]}" env HOME="$SANDBOX" TMPDIR="$SANDBOX/tmp" LC_ALL=C.UTF-8 "$@"
}

# Gives a directory to the user that unprivileged() runs as.
hand_over() {
	if is_root; then
		chown -R nobody: "$1"
	fi
}

copy_checkout() {
	mkdir -p "$1"
	tar -C "$CHECKOUT" -c --exclude=.git --exclude='*.o' --exclude='*.so' \
		--exclude='*.bc' --exclude='./replapply--*.sql' --exclude=./results \
		--exclude=./output_iso --exclude=./tmp_check --exclude=./log \
		--exclude='./regression.*' . | tar -C "$1" -x --no-same-owner
}

# relocate_programs PG_CONFIG ROOT
#
# conda writes its prefix into the programs, over a long placeholder, and that
# stops them from finding their files by relative path. The rest of the
# placeholder is left as zeros, which have room for the path of our copy.
relocate_programs() {
	local pg_config=$1 root=$2 bindir option
	bindir=$root$("$pg_config" --bindir)

	for option in --pkglibdir --sharedir; do
		[[ $("$bindir/pg_config" "$option") = "$root"/* ]] && continue
		ROOT=$root DIRECTORY=$("$pg_config" "$option") perl -0777 -pi -e '
			my $room = length $ENV{ROOT};
			s/(\Q$ENV{DIRECTORY}\E\0)\0{$room}/$ENV{ROOT}$1/g;
		' "$bindir/postgres" "$bindir/pg_config"
		[[ $("$bindir/pg_config" "$option") = "$root"/* ]] ||
			die "the installation of $pg_config does not work from a copy"
	done
}

# Prints a server's CFLAGS, less the warnings that our compiler is too old for.
usable_cflags() {
	local flag
	for flag in $("$1" --cflags); do
		if [[ $flag != -W* ]] ||
			${CC:-gcc} -Wall "$flag" -fsyntax-only -x c /dev/null 2>/dev/null; then
			printf '%s ' "$flag"
		fi
	done
}

# copy_installation PG_CONFIG ROOT sets STAGED_BINDIR to the copy's programs.
copy_installation() {
	local pg_config=$1 root=$2 option directory

	# The server finds its files relative to its program, so the copy keeps
	# the directories' full paths.
	for option in --bindir --pkglibdir --sharedir; do
		directory=$("$pg_config" "$option")
		mkdir -p "$root$directory"
		tar -C "$directory" -c --exclude=bitcode --exclude=man . |
			tar -C "$root$directory" -x --no-same-owner
	done
	relocate_programs "$pg_config" "$root"
	STAGED_BINDIR=$root$("$pg_config" --bindir)
}

# stage_installation PG_CONFIG NAME [COMMIT]
#
# Copies that installation to $SANDBOX/NAME, and installs the extension into the
# copy, from COMMIT or else from the working tree. Sets STAGED_BINDIR, and
# STAGED_SOURCE to the directory that it was built in.
stage_installation() {
	local pg_config=$1 stage=$SANDBOX/$2 commit=${3-}

	say "Building ${commit:+${commit:0:7} }for $("$pg_config" --version)"
	copy_installation "$pg_config" "$stage/root"
	STAGED_SOURCE=$stage/source

	# conda-forge's builds name a compiler that they do not bring, and expect
	# an xlocale.h, which glibc has dropped.
	mkdir "$stage/include"
	echo '#include <locale.h>' >"$stage/include/xlocale.h"

	if [ -n "$commit" ]; then
		mkdir "$STAGED_SOURCE"
		git -C "$CHECKOUT" archive "$commit" | tar -C "$STAGED_SOURCE" -x --no-same-owner
	else
		copy_checkout "$STAGED_SOURCE"
	fi
	quietly make -s -C "$STAGED_SOURCE" -j2 install PG_CONFIG="$pg_config" \
		DESTDIR="$stage/root" CC="${CC:-gcc}" \
		CFLAGS="$(usable_cflags "$pg_config") -Werror -idirafter $stage/include ${COPT-}"
	hand_over "$stage"
}

# start_cluster NAME [SETTING...]
#
# Starts a new cluster of the installation staged last, on a Unix socket only,
# and points PGHOST and PGPORT at it. Its log is $SANDBOX/NAME/server.log.
start_cluster() {
	local cluster=$SANDBOX/$1
	shift

	unprivileged mkdir "$cluster"
	quietly unprivileged "$STAGED_BINDIR/initdb" -D "$cluster/data" \
		--auth=trust --encoding=UTF8 --no-locale --no-sync
	export PGHOST=$cluster PGPORT=5432
	printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$PGHOST'" \
		"port = $PGPORT" "fsync = off" "$@" >>"$cluster/data/postgresql.conf"
	if ! unprivileged "$STAGED_BINDIR/pg_ctl" start -s -D "$cluster/data" \
		-l "$cluster/server.log"; then
		cat "$cluster/server.log" >&2
		die "the server did not start"
	fi
}

# A site is CLUSTER, for its database "postgres", or CLUSTER/DATABASE.
conninfo_of() {
	local database=postgres
	[[ $1 != */* ]] || database=${1#*/}
	echo "host=$SANDBOX/${1%/*} dbname=$database"
}

# sql SITE [PSQL_OPTION...] runs the SQL on standard input.
sql() {
	unprivileged "$STAGED_BINDIR/psql" -X -q -v ON_ERROR_STOP=1 -P footer=off \
		-d "$(conninfo_of "$1")" "${@:2}"
}

value_at() {
	sql "$1" -At <<<"$2"
}

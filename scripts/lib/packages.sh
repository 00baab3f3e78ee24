# shellcheck shell=bash
# Installs the Debian packages that a script needs, and chooses the server.

as_root() {
	if is_root; then
		"$@"
	else
		command -v sudo >/dev/null || die "this step needs root or sudo: $*"
		sudo "$@"
	fi
}

is_installed() {
	[ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

update_package_lists() {
	if [ -z "${package_lists_are_fresh-}" ]; then
		quietly as_root apt-get update
		package_lists_are_fresh=yes
	fi
}

require_packages() {
	local package missing=()
	if ! command -v apt-get >/dev/null; then
		say "No apt-get here, so assuming that these are installed: $*"
		return
	fi
	for package; do
		is_installed "$package" || missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0

	say "Installing missing packages: ${missing[*]}"
	update_package_lists
	quietly as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=300 \
		"${missing[@]}"
}

# Prints the directory of a package's programs.  It is only unpacked, into
# $REPLAPPLY_POSTGRES_CACHE, since installing it would start a service.
unpacked_programs() {
	local prefix=$REPLAPPLY_POSTGRES_CACHE/$1
	if [ ! -d "$prefix" ]; then
		say "Unpacking $1 into $prefix"
		update_package_lists
		rm -rf "$prefix.part"
		mkdir -p "$prefix.part"
		(cd "$prefix.part" && quietly apt-get download "$1" &&
			dpkg-deb --extract ./*.deb . && rm ./*.deb) || exit
		mv "$prefix.part" "$prefix"
	fi
	echo "$prefix/usr/bin"
}

# Debian creates and starts a cluster with each server package, unless told not
# to. The subshell takes the setting back even if the installation fails.
require_server_package() {
	local settings=/etc/postgresql-common/createcluster.d
	is_installed "$1" && return
	require_packages postgresql-common
	(
		trap 'as_root rm -f "$settings/replapply.conf"' EXIT
		as_root mkdir -p "$settings"
		echo 'create_main_cluster = false' |
			as_root tee "$settings/replapply.conf" >/dev/null
		require_packages "$1"
	)
}

# Sets DEBIAN_MAJOR to the newest supported server that is installed, or else
# to the one that this Debian release ships.
choose_debian_major() {
	for DEBIAN_MAJOR in 18 17 16 15; do
		is_installed "postgresql-$DEBIAN_MAJOR" && return
	done
	update_package_lists
	DEBIAN_MAJOR=$(LC_ALL=C apt-cache depends postgresql |
		sed -n 's/^ *Depends: postgresql-\(1[5-8]\)$/\1/p')
	[ -n "$DEBIAN_MAJOR" ] ||
		die "this system has no package of PostgreSQL 15 to 18: set PG_CONFIG"
}

# Prints a path that still holds after a change of directory.
path_of_program() {
	local found
	found=$(command -v "$1") || die "no such program: $1"
	realpath --no-symlinks "$found"
}

# Sets PG_CONFIG to an absolute path. Where the caller named no server, that is
# Debian's, with its headers and wal2json.
require_postgres() {
	if [ -n "${PG_CONFIG-}" ]; then
		PG_CONFIG=$(path_of_program "$PG_CONFIG")
	else
		command -v apt-get >/dev/null ||
			die "no apt-get to install PostgreSQL with: set PG_CONFIG"
		choose_debian_major
		require_server_package "postgresql-$DEBIAN_MAJOR"
		require_packages "postgresql-server-dev-$DEBIAN_MAJOR" \
			"postgresql-$DEBIAN_MAJOR-wal2json" libkrb5-dev libpq-dev
		PG_CONFIG=/usr/lib/postgresql/$DEBIAN_MAJOR/bin/pg_config
	fi
	require_packages gcc make libc6-dev
}

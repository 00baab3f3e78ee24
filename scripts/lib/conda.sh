# shellcheck shell=bash
# Gets from conda-forge the servers that Debian does not ship.

# conda_prefix NAME PACKAGE=VERSION...
#
# Prints a directory of $REPLAPPLY_POSTGRES_CACHE, into which the packages are
# installed on first use.
conda_prefix() {
	local prefix=$REPLAPPLY_POSTGRES_CACHE/$1
	shift

	# conda writes this record once the package's files are in place.
	if ! compgen -G "$prefix/conda-meta/${1/=/-}.*.json" >/dev/null; then
		command -v micromamba >/dev/null ||
			die "install micromamba, which fetches $* from conda-forge"
		say "Installing $* from conda-forge into $prefix"
		quietly micromamba create --yes --prefix "$prefix" --override-channels \
			--channel conda-forge "$@"
	fi
	echo "$prefix"
}

# Prints the pg_config of a major version.
conda_pg_config() {
	local prefix
	prefix=$(conda_prefix "$1" "postgresql=$1") || exit
	echo "$prefix/bin/pg_config"
}

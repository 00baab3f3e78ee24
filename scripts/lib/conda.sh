# shellcheck shell=bash
# Gets from conda-forge the PostgreSQL versions that Debian does not ship.

# Prints the pg_config of a major version, which is installed on first use into
# a directory of $REPLAPPLY_POSTGRES_CACHE.
conda_pg_config() {
	local major=$1
	local prefix=$REPLAPPLY_POSTGRES_CACHE/$major

	# conda writes this record once the package's files are in place.
	if ! compgen -G "$prefix/conda-meta/postgresql-$major.*.json" >/dev/null; then
		command -v micromamba >/dev/null ||
			die "install micromamba, which fetches PostgreSQL $major from conda-forge"
		say "Installing PostgreSQL $major from conda-forge into $prefix"
		quietly micromamba create --yes --prefix "$prefix" --override-channels \
			--channel conda-forge "postgresql=$major"
	fi
	echo "$prefix/bin/pg_config"
}

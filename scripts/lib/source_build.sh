# shellcheck shell=bash
# Builds Debian's PostgreSQL from its source package, with assertions.

# unpack_source PACKAGE
#
# Unpacks a source package into ./source. The system's apt sources list binary
# packages only, so this keeps a list and an index of its own, in ./apt.
unpack_source() {
	local package=$1 version
	local apt=(-o "Dir::Etc::SourceList=$PWD/apt/sources.list"
		-o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$PWD/apt/lists"
		-o "Dir::Cache=$PWD/apt")

	mkdir -p apt/lists/partial
	update_package_lists
	# shellcheck disable=SC2016 # these are apt's variables
	apt-get indextargets --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' \
		'Created-By: Packages' 'Origin: Debian' | sort -u |
		sed "s|^|deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] |" \
			>apt/sources.list
	quietly apt-get "${apt[@]}" update

	# A mirror may list a version whose source it does not have.
	for version in $(apt-cache "${apt[@]}" showsrc --only-source "$package" |
		sed -n 's/^Version: //p' | sort -urV); do
		if apt-get "${apt[@]}" source --download-only "$package=$version" >apt/log 2>&1; then
			quietly dpkg-source --extract "${package}_$version.dsc" source
			return
		fi
		say "The source of $package $version does not download: $(grep -m1 '^E:' apt/log)"
	done
	die "no source of $package is available"
}

# build_postgres PREFIX CFLAGS
build_postgres() (
	local prefix=$1 cflags=$2 work directory

	require_packages dpkg-dev bzip2 xz-utils bison flex perl pkg-config \
		libicu-dev libxml2-dev
	work=$(mktemp -d -t replapply-build.XXXXXX)
	trap 'rm -rf "$work"' EXIT
	cd "$work" || exit
	unset MAKEFLAGS MAKELEVEL MFLAGS COPT
	umask 022
	unpack_source "postgresql-$DEBIAN_MAJOR"

	say "Building PostgreSQL $DEBIAN_MAJOR into $prefix, which takes some minutes"
	cd source || exit
	quietly ./configure --prefix="$prefix" --enable-cassert --with-icu --with-libxml \
		--without-readline --without-zlib CC=gcc CFLAGS="$cflags"
	for directory in . contrib/{citext,hstore,ltree,postgres_fdw,test_decoding}; do
		quietly make -s -C "$directory" -j"$(nproc)"
		quietly make -s -C "$directory" install
	done
	# Every minor release of a major version loads the same modules.
	cp "/usr/lib/postgresql/$DEBIAN_MAJOR/lib/wal2json.so" \
		"$("$prefix/bin/pg_config" --pkglibdir)"
	touch "$prefix/complete"
)

# require_source_build assert|sanitize
#
# Makes that build in $REPLAPPLY_POSTGRES_CACHE, unless it is there.
require_source_build() {
	local prefix=$REPLAPPLY_POSTGRES_CACHE/$1 cflags='-O1 -g1'

	if [ "$1" = sanitize ]; then
		cflags+=' -fsanitize=address,undefined -fno-sanitize-recover=all'
		cflags+=' -fno-omit-frame-pointer'
	fi
	[ -f "$prefix/complete" ] || build_postgres "$prefix" "$cflags"
}

# shellcheck shell=bash
# What is known of releases: the version, where its packages go, and the commit
# of the last one.

export DIST=$CHECKOUT/dist

# Prints the version in a control file on standard input.
extension_version() {
	sed -n "s/^default_version = '\(.*\)'.*/\1/p"
}

# The same, with the three numbers that PGXN demands: 0.1 is packaged as 0.1.0.
package_version() {
	local version
	version=$(extension_version)
	[[ $version =~ ^[0-9]+\.[0-9]+(\.[0-9]+)?$ ]] ||
		die "default_version in replapply.control must be like 1.2 or 1.2.3, not \"$version\""
	[ -n "${BASH_REMATCH[1]}" ] || version+=.0
	echo "$version"
}

# Prints the commit of the newest release in t/upgrade/. Fails where the history
# is missing, as in an archive or a shallow clone.
released_commit() {
	local record
	record=$(printf '%s\n' "$CHECKOUT"/t/upgrade/replapply--*.commit | sort -V | tail -n 1)
	[ -e "$CHECKOUT/.git" ] && command -v git >/dev/null &&
		git -C "$CHECKOUT" rev-parse --verify --quiet "$(<"$record")^{commit}"
}

# shellcheck shell=bash
# What the packages share: their version, and the directory that they go to.

export DIST=$CHECKOUT/dist

# Prints the version in a control file on standard input, with the three
# numbers that PGXN demands: the extension's 0.1 is packaged as 0.1.0.
package_version() {
	local version
	version=$(sed -n "s/^default_version = '\(.*\)'.*/\1/p")
	[[ $version =~ ^[0-9]+\.[0-9]+(\.[0-9]+)?$ ]] ||
		die "default_version in replapply.control must be like 1.2 or 1.2.3, not \"$version\""
	[ -n "${BASH_REMATCH[1]}" ] || version+=.0
	echo "$version"
}

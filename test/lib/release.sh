# shellcheck shell=bash
# shellcheck disable=SC2154 # private.sh sets $checkout and $scratch
#
# The release that the upgrade tests start from.  It is built from this repository's history.

release_commit=732a88938530b8a497e0ab949c1b03be15d76248

# Fails in a source archive and in a shallow clone.
has_release() {
	git cat-file -e "$release_commit^{commit}" 2>/dev/null
}

# Exports $RELEASE_INSTALL, a private installation that holds the release.  Needs private.sh.
install_release() {
	local source=$checkout/build/release-${release_commit:0:7} root=$scratch/release

	if [[ ! -d $source ]]; then
		mkdir "$scratch/release-source"
		git archive "$release_commit" | tar -x -C "$scratch/release-source"
		mv -T "$scratch/release-source" "$source"
	fi
	copy_installation "$PG_CONFIG" "$root"
	# It only has to make the data, so it is built the quickest way.
	checkout=$source COPT='-O0 -g0' build_and_install "$PG_CONFIG" "$root"
	RELEASE_INSTALL=$root$(dirname "$("$PG_CONFIG" --bindir)")
	export RELEASE_INSTALL
}

# shellcheck shell=bash
#
# A private PostgreSQL installation and server that hold this checkout's build.
#
# Objects are kept under build/, a directory for each installation and set of compiler options, so
# builds are incremental.  Everything else lives in one temporary directory, $scratch, which is
# removed on exit: a copy of the installation with the extension added, the data and the socket.
# The original installation is only read.  The server refuses to run as root, so root hands it to
# "nobody", who never needs to read the checkout.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# shellcheck source=test/lib/packages.sh
. "$checkout/test/lib/packages.sh"

# The prefix of a command that must run as the server's user.
as_owner=(env)
if ((EUID == 0)); then
	as_owner=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi

# Makes a directory that only the server's user can enter.
make_owned_directory() {
	mkdir -m 700 "$1"
	((EUID != 0)) || chown nobody: "$1"
}

# Creates $scratch, and forgets every setting that could lead a client to another server.
make_scratch() {
	local name

	for name in $(compgen -e PG); do
		[[ $name == PG_* ]] || unset "$name"
	done
	umask 022
	scratch=$(mktemp -d "${TMPDIR:-/tmp}/stream_state.XXXXXX")
	trap remove_scratch EXIT
	chmod 755 "$scratch"
	server=$scratch/server
	"${as_owner[@]}" test -x "$scratch" ||
		die "the server's user cannot enter $scratch; set TMPDIR to a directory that it can"
}

# Stops every server under $scratch, keeps the main one's log, and removes the rest.
remove_scratch() {
	local pid_file

	while IFS= read -r pid_file; do
		pg_ctl stop -s -m immediate -D "${pid_file%/*}" || true
	done < <(find "$scratch" -name postmaster.pid)
	if [[ -f $scratch/server/postmaster.log ]]; then
		mkdir -p "$checkout/log"
		cp "$scratch/server/postmaster.log" "$checkout/log/postmaster.log"
	fi
	rm -rf "$scratch"
}

# copy_installation PG_CONFIG ROOT: programs are copied, since they find the rest from their own
# real path, and everything else is linked.
copy_installation() {
	local pg_config=$1 root=$2 bindir directory

	bindir=$("$pg_config" --bindir)
	mkdir -p "$root$bindir"
	cp "$bindir"/{postgres,initdb,psql,pgbench,createdb,dropdb,vacuumdb,pg_*} "$root$bindir"
	for directory in "$("$pg_config" --pkglibdir)" "$("$pg_config" --sharedir)"; do
		mkdir -p "$root$directory"
		cp -Rs "$directory/." "$root$directory"
		find "$root$directory" -name 'stream_state*' -prune -exec rm -r {} +
		[[ $("$root$bindir/pg_config") == *"$root$directory"* ]] ||
			relocate "$directory" "$root$directory" "$root$bindir"/{postgres,pg_config}
	done
}

# relocate OLD NEW PROGRAM...: conda's programs do not follow a move, but have room after each
# built-in path so that it can be rewritten.
relocate() {
	OLD=$1 NEW=$2 perl -0777 -pi -e '
		my $room = "\0" x (length($ENV{NEW}) - length($ENV{OLD}));
		s/\Q$ENV{OLD}\E$room\0/$ENV{NEW}\0/g or die "cannot relocate $ARGV\n";
	' "${@:3}"
}

# build_and_install PG_CONFIG ROOT: builds in a tree of links to the sources.
build_and_install() (
	local pg_config=$1 root=$2 options build

	options=$({ "$pg_config"; echo "${CC-} ${CFLAGS-} ${COPT-}"; } | cksum)
	build=$checkout/build/pg$(major_version "$pg_config")-${options%% *}
	[[ -d $build ]] || echo "Building for $("$pg_config" --version)" >&2
	mkdir -p "$build"
	exec 9>"$build/lock"
	flock 9
	cd "$checkout" || exit
	find "$build" -xtype l -delete
	find Makefile ./*.control src sql -type f ! -name '*.[od]' \
		! -regex 'sql/stream_state--[^-]*' | while IFS= read -r file; do
		if [[ ! -L $build/$file ]]; then
			mkdir -p "$(dirname "$build/$file")"
			ln -s "$checkout/$file" "$build/$file"
		fi
	done
	make -s --no-print-directory -j"$(nproc)" -C "$build" install \
		PG_CONFIG="$pg_config" DESTDIR="$root" COPT="${COPT-}" >&2
)

# add_sanitizers BINDIR: the server was built without AddressSanitizer, so its runtime is preloaded.
# A finding crashes the backend, with the report in the server's log.
add_sanitizers() {
	# Left to start at the first malloc, the runtime can do so inside newlocale() and deadlock.
	echo 'void __asan_init(void); __attribute__((constructor)) void start(void) { __asan_init(); }' |
		"${CC:-cc}" -shared -fPIC -Wl,-z,initfirst -x c - -o "$1/start_asan.so"
	mv "$1/postgres" "$1/postgres.real"
	cat >"$1/postgres" <<-EOF
		#!/usr/bin/env bash
		export LD_PRELOAD=$("${CC:-cc}" -print-file-name=libasan.so):$1/start_asan.so
		export ASAN_OPTIONS=abort_on_error=1:detect_leaks=0:detect_stack_use_after_return=0
		export UBSAN_OPTIONS=abort_on_error=1:print_stacktrace=1
		# Keep the name, since "pg_ctl restart" runs whatever the server says that it is.
		exec -a "\$0" "\$0.real" "\$@"
	EOF
	chmod +x "$1/postgres"
}

# install_privately PG_CONFIG: sets $private_bindir to the programs of a copy with the extension.
install_privately() {
	local pg_config root

	pg_config=$(realpath -s "$(command -v "$1")")
	root=$scratch/pg$(major_version "$pg_config")
	copy_installation "$pg_config" "$root"
	private_bindir=$root$("$pg_config" --bindir)
	if [[ ${SANITIZE-} ]]; then
		add_sanitizers "$private_bindir"
		COPT="${COPT-} -O1 -fsanitize=address,undefined -fno-sanitize-recover=all" \
			build_and_install "$pg_config" "$root"
	else
		build_and_install "$pg_config" "$root"
	fi
}

# use_installation BINDIR: puts its programs first on PATH, behind a pg_ctl that any user can call
# and that keeps a server's log beside its data.
use_installation() {
	PATH=$scratch/bin:$1:$PATH
	mkdir "$scratch/bin"
	{
		echo '#!/usr/bin/env bash'
		printf 'cd / && exec'
		printf ' %q' "${as_owner[@]}" "$1/pg_ctl"
		# shellcheck disable=SC2016 # for the script to expand
		echo ' -l "${THROWAWAY_PGDATA%/*}/postmaster.log" "$@"'
	} >"$scratch/bin/pg_ctl"
	chmod +x "$scratch/bin/pg_ctl"
}

# Installs what is missing, builds, and puts the private installation first on PATH.
prepare_installation() {
	need_postgres
	make_scratch
	install_privately "$PG_CONFIG"
	use_installation "$private_bindir"
}

# start_server SETTING...: starts a server in the directory $server, with the library preloaded,
# and points clients at it.
start_server() {
	make_owned_directory "$server"
	export PGDATA=$server/data PGHOST=$server PGPORT=5432
	export PGUSER=postgres PGDATABASE=postgres
	# Scripts that crash or restart the server refuse to run without this.
	export THROWAWAY_PGDATA=$PGDATA
	pg_ctl initdb -s -o '--username=postgres --auth=trust --encoding=UTF8 --no-locale --no-sync'
	printf '%s\n' \
		"listen_addresses = ''" \
		"unix_socket_directories = '$PGHOST'" \
		"shared_preload_libraries = 'stream_state'" \
		"max_prepared_transactions = 10" \
		"$@" >>"$PGDATA/postgresql.conf"
	pg_ctl start -s || {
		cat "$server/postmaster.log" >&2
		die "the private server did not start"
	}
}

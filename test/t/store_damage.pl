# A changelog that is damaged on disk gives an error or some result, and never a crash or a hang.
#
# Such rows are read by key, where those of a restore (sql/store_format.sql) are converted first.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;

my $stores = $ENV{DAMAGE_STORES} // 60;
my $node = StoreNode->launch('main', conf => [ 'max_worker_processes = 0', 'ignore_checksum_failure = on' ]);

srand($ENV{DAMAGE_SEED} // 13);

# Each store has a run, a manifest, and a commit with a tombstone.
$node->sql(
	qq{SELECT format(\$\$SELECT stream_state.create_store(%1\$L, 'k %2\$s', 'int', '1 day', clock => 'event')\$\$, name, type),
	          format(\$\$INSERT INTO %s SELECT k, k, '2020-01-01' FROM generate_series(1, 8) k\$\$, name),
	          format('SELECT stream_state.compact(%L)', name),
	          format('UPDATE %1\$s SET value = 0 WHERE k::int < 3; DELETE FROM %1\$s WHERE k::int = 8', name)
	   FROM (SELECT 's' || n AS name, (ARRAY['int', 'text', 'numeric'])[n % 3 + 1] AS type FROM generate_series(1, $stores) n) s \\gexec});
$node->sql(
	q{CREATE FUNCTION outcome(command text) RETURNS text LANGUAGE plpgsql AS $$
	  BEGIN
	      EXECUTE command;
	      RETURN 'a result';
	  EXCEPTION
	      WHEN data_corrupted THEN RETURN 'reported as damaged';
	      WHEN OTHERS THEN RETURN SQLERRM;
	  END $$});

my @rows = split /\n/,
  $node->sql(
	join '',
	map {
		"SELECT pg_relation_filepath('s${_}_changelog'), encode(numbers, 'hex') FROM s${_}_changelog
		 ORDER BY kind, run OFFSET " . int(rand 3) . ' LIMIT 1;'
	} 1 .. $stores);

$node->stop;
for (@rows)
{
	my ($path, $hex) = split /\|/;
	my $numbers = pack 'H*', $hex;

	open my $file, '+<:raw', $node->data_dir . "/$path" or die "cannot open $path: $!";
	read $file, my $page, -s $file;

	my $start = index $page, $numbers;

	die "no such row in $path" if $start < 0;
	for (0 .. rand 2)
	{
		my $place = int rand length($numbers) - 8;

		seek $file, $start + $place, 0;
		print $file chr(rand() < 0.5 ? rand 256 : ord(substr $numbers, $place) ^ 1 << rand 8);
	}
	close $file or die "cannot write $path: $!";
}
$node->start;

my @commands = (
	'SELECT count(s.*) FROM @ s',
	q{SELECT count(*) FROM @ WHERE k IN ('1', '5', '8', '9')},
	q{INSERT INTO @ SELECT generate_series(1, 12), 1 ON CONFLICT DO NOTHING},
	'UPDATE @ SET value = 2',
	q{SELECT stream_state.compact('@')},
	q{SELECT stream_state.sweep('@', now())});
my ($status, $output) = $node->psql('postgres',
	"SET statement_timeout = '${PostgreSQL::Test::Utils::timeout_default}s';"
	  . join '', map { my $n = $_; map { 'SELECT outcome($$' . s/@/s$n/r . '$$);' } @commands } 1 .. $stores);
my %outcomes = map { $_ => 1 } split /\n/, $output;

is($status, 0, 'every command ends');
is(join(', ', sort keys %outcomes), 'a result, reported as damaged', 'with a result, or a report of the damage');
is($node->sql(join '', map { "TRUNCATE s$_; INSERT INTO s$_ VALUES (1, 1) RETURNING value;" } 1 .. $stores),
	join("\n", (1) x $stores), 'TRUNCATE is the way out');

done_testing;

# A right that a role has as the database's owner goes with ALTER DATABASE ... OWNER, also for
# sessions that have already used it.

use strict;
use warnings;

use StoreNode;
use Test::More;

my $node = StoreNode->launch('main');

$node->sql(
	q{CREATE ROLE first; CREATE ROLE second;
	  ALTER DATABASE postgres OWNER TO first;
	  CREATE TABLE events (id int, k int);
	  CREATE INDEX ON events (k);
	  CREATE TABLE plain (n int);
	  CREATE TABLE unused ();
	  SELECT stream_state.create_store('counts', value => 'int');
	  SELECT stream_state.create_delay('later', 'int', '1 day');
	  GRANT ALL ON events, plain, counts, later TO pg_database_owner;
	  CREATE SCHEMA report AUTHORIZATION first;
	  SET ROLE first;
	  CREATE VIEW report.ranks AS SELECT k, id, row_number() OVER (PARTITION BY k ORDER BY id) FROM events});

# Sends a statement, and returns the SQLSTATE that it ends with.  An error ends no transaction.
sub outcome
{
	my ($session, $sql) = @_;
	my ($output) = $session->query("\\set ON_ERROR_ROLLBACK on\n$sql \\g /dev/null\n\\echo :SQLSTATE");

	$session->{stderr} = '';
	return $output;
}

# Tests that a statement works, is denied while the database has another owner, and works again.
sub follows_owner
{
	my ($name, $setup, $sql) = @_;

	for my $begin ('', 'BEGIN;')
	{
		my $session = $node->session;
		my @outcomes;

		$session->query_safe("$setup; $begin");
		for my $owner (qw(first second first))
		{
			$node->sql("ALTER DATABASE postgres OWNER TO $owner");

			# An open transaction learns of catalog changes when it takes a new lock.
			$session->query_safe(q{SELECT pg_relation_size('unused')});
			push @outcomes, outcome($session, $sql);
		}
		is("@outcomes", '00000 42501 00000', $name . ($begin ? ', in one transaction' : ''));
		$session->query_safe('COMMIT') if $begin;
		$session->quit;
	}
	return;
}

follows_owner('a table, for comparison', 'SET ROLE first', 'INSERT INTO plain VALUES (1)');
follows_owner('a live call', 'SET ROLE first', q{SELECT state_transform(keyed('counts'), 1, current(0) + 1)});
follows_owner('a call of delay', 'SET ROLE first', q{SELECT delay('later', 1)});
is($node->sql('SELECT value FROM counts; SELECT count(*) FROM later'), "4\n4", 'a denied call is no event');

# The writer is a superuser; it is the target's owner that loses its rights on the source.
for my $deferred (qw(false true))
{
	$node->sql("SET ROLE first; SELECT stream_state.materialize('report.ranks', 'report.target', $deferred)");
	follows_owner("a write to the source of a target with deferred => $deferred",
		'RESET ROLE', 'INSERT INTO events SELECT count(*), 1 FROM events');
	is( $node->sql(q{SELECT FROM stream_state.refresh('report.target'); TABLE report.target ORDER BY id}),
		$node->sql('TABLE report.ranks ORDER BY id'),
		'the target has just the rows that were accepted');
	$node->sql('DROP TABLE report.target');
}

done_testing;

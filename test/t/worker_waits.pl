# What pg_stat_activity shows for the launcher and the workers while they have nothing to do.

use strict;
use warnings;

use StoreNode;
use Test::More;

my $node = StoreNode->launch('waits');
my $has_names = $node->sql('SHOW server_version_num') >= 170000;

# A store that is swept every so often keeps a worker, which waits between the sweeps.
$node->sql(
	q{CREATE TABLE expired (key int, value int);
	  SELECT stream_state.create_store('seen', key => 'key int', value => 'int', ttl => '200 ms',
	                                   expired_to => 'expired')});

for my $process ('Launcher', 'Worker')
{
	$node->becomes(
		qq{INSERT INTO seen SELECT (random() * 1e9)::int, 1;
		   SELECT DISTINCT wait_event FROM pg_stat_activity
		   WHERE backend_type = 'stream_state \L$process\E' AND wait_event_type = 'Extension'},
		$has_names ? "StreamState$process" : 'Extension',
		"the wait event of an idle \L$process");
}

done_testing();

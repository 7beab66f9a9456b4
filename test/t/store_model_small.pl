# The model test of sql/store_model.sql, in a memory so small that it evicts and spills.

use strict;
use warnings;

use StoreNode;
use Test::More;

my $node = StoreNode->launch('main', conf => ['stream_state.max_memory = 2MB']);

$node->sql("\\i test/lib/cold.sql\nDROP FOREIGN TABLE subject; DROP TABLE model; DROP PROCEDURE both_do");

my ($status, $output, $messages) = $node->psql('postgres', '\i sql/store_model.sql');

is($status, 0, 'the store agrees with the table at every step');
like($messages, qr/\A[^\n]*over 1000 steps: t\z/, 'of which there are many');
is(join(' ', $output =~ /^([tf])$/mg), 't', 'and all memory comes back');

done_testing;

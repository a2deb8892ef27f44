# Boots the release image, starts PODS pods at once on PFS emulated NICs, and removes them.
use Mojo::Base -strict;
use autotest;
use testapi;
use FastIOV::Distribution;
use FastIOV::Machine 'describe_machine';

testapi::set_distribution(FastIOV::Distribution->new);
describe_machine();
autotest::loadtest("tests/$_.pm") for qw(boot prepare start_pods reach_pods remove_pods);

1;

# Boots the release image with PFS emulated NICs, and runs the test modules of MODULES.
use Mojo::Base -strict;
use autotest;
use testapi;
use FastIOV::Distribution;
use FastIOV::Machine 'describe_machine';

testapi::set_distribution(FastIOV::Distribution->new);
describe_machine();
autotest::loadtest("tests/$_.pm") for split q{ }, get_var('MODULES', 'boot prepare start_pods reach_pods remove_pods');

1;

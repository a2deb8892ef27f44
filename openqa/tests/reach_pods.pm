# All pods are alive together, and each answers the peer from the MAC that its own VF was given.
use Mojo::Base 'FastIOV::Test', -signatures;
use FastIOV::Machine 'pod_count';
use List::Util 'uniq';

sub run ($self, @) {
    my $pods = $self->kept('pods');
    my %vf_of = map { $_->{sandbox_id} => $_ } grep { $_->{state} eq 'in use' } @{$self->json_of('fastiovctl vfs --json')};
    $self->expect_equal('VFs in use, with different MACs', scalar uniq(map { $_->{mac} } values %vf_of), pod_count());

    my $silent = $self->output_of(<<~'END');
        cd /run/cni/networks/fastiov
        ip netns exec peer sh -c 'for pod in 198.*; do /var/tmp/busybox ping -c 1 -W 120 $pod >/dev/null || echo $pod; done'
        END
    $self->expect_equal('pods that did not answer', $silent, q{});
    my %mac_of = map { $_->{dst} => $_->{lladdr} } @{$self->json_of('ip -n peer -json -4 neighbour')};
    $self->expect_equal("the MAC of $_->{name}", $mac_of{$_->{ip}} // 'none', $vf_of{$_->{sandbox_id}}{mac}) for @{$pods};
    $self->expect_equal('running containers', $self->output_of('crictl ps --quiet --state running | wc -l'), pod_count());
    return;
}

1;

# The management network is on the PF, and stays up while that has its VFs made again.
use Mojo::Base 'FastIOV::Test', -signatures;
use FastIOV::Machine 'node_toml';

sub run ($self, @) {
    $self->apply_config(node_toml() . $self->management);
    $self->expect_reachable;
    my $pf = $self->json_of('fastiovctl vfs --json')->[0]{pf};
    $self->apply_config(node_toml() . $self->management . "[[pool]]\npf = '$pf'\nvfs = 3");
    $self->expect_equal('VFs', $self->json_of('fastiovctl status --json')->{vfs}{total}, 3);
    $self->expect_reachable;
    return;
}

1;

# Starts on a spare ipvtap are struck at each stage, and the pool refills.
use Mojo::Base 'FastIOV::Faults', -signatures;
use FastIOV::Machine 'node_toml';

my $LIST = '/etc/cni/fastiov.d/50-fastiov.conflist';

sub census ($self) { return $self->masked($self->SUPER::census) }

sub await_pool ($self) { return $self->output_of(q{until [[ $(fastiovctl networks --json) == *'"spare": 1,'* ]]; do sleep 1; done}) }

sub run ($self, @) {
    my $pf = $self->json_of('fastiovctl vfs --json')->[0]{pf};
    my $link = $self->output_of("ls /sys/bus/pci/devices/$pf/net");
    $self->apply_config(node_toml() . "[[software_network]]\nname = 'soft'\nkind = 'ipvtap'\nlink = '$link'\nspare = 1");
    $self->output_of(qq{sed -i 's/"type": "fastiov",/& "software_network": "soft",/' $LIST});
    $self->break_all([qw(cni admit virtiofsd taps template vmm boot setup vf-driver network create start)],
        qemu => 'template', virtiofsd => 'virtiofsd', shim => 'admit');
    $self->output_of("cp /run/lab$LIST $LIST");
    $self->apply_config(node_toml());
    return;
}

1;

# Claims of a warm guest are struck at each stage, and the pool refills.
use Mojo::Base 'FastIOV::Faults', -signatures;
use FastIOV::Machine qw(node_toml pod_memory_mib);

sub census ($self) { return $self->masked($self->SUPER::census) }

sub await_pool ($self) { return $self->output_of(q{until [[ $(fastiovctl status) == *'1 ready and 0 booting'* ]]; do sleep 1; done}) }

sub run ($self, @) {
    $self->apply_config(node_toml() . "[warm]\nmin_guests = 1\nmax_guests = 1\nmax_vcpus = 1\nmemory = '" . pod_memory_mib() . "MiB'");
    $self->await_pool;
    $self->await_templates;
    $self->break_all([qw(cni admit setup claim network create start)], qemu => 'claim', virtiofsd => 'claim', shim => 'admit');
    $self->apply_config(node_toml());
    return;
}

1;

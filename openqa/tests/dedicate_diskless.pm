# A diskless node finds its cores in the served node.toml, and has them from its next boot.
use Mojo::Base 'FastIOV::Test', -signatures;
use Mojo::File 'path';

sub run ($self, @) {
    my $served = path('www/fastiov/node.toml');
    $served->spew($served->slurp . "[dedicated]\ncpus = '1'\n");
    $self->expect_text('applying', $self->output_of('fastiovctl config apply http://192.0.2.1/fastiov/node.toml'), 'Needs a reboot: dedicated');
    $self->type_line('systemctl reboot');
    $self->log_in;
    $self->expect_running;
    $self->output_of('until [ $(uname -n) = fastiov-netbooted ]; do sleep 1; done');
    $self->expect_equal('the isolated CPUs', $self->output_of('cat /sys/devices/system/cpu/isolated'), '1');
    return;
}

1;

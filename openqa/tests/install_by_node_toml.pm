# A line in node.toml installs the node. With the network still first in its boot order, it is not installed over again.
use Mojo::Base 'FastIOV::Test', -signatures;
use Mojo::File 'path';
use testapi;

sub run ($self, @) {
    my $served = path('www/fastiov/node.toml');
    my $encrypt = get_var('QEMUTPM') ? 1 : 0;
    $served->spew($served->slurp . "[install]\ndisk = 'auto'\n" . "encrypt = true\n" x $encrypt);
    $self->type_line('fastiovctl config apply http://192.0.2.1/fastiov/node.toml');
    $self->await('disk target0;');
    $self->expect_running;
    my $identity = $self->output_of('cat /etc/machine-id');

    $self->type_line('systemctl reboot');
    $self->await_on_serial_port('Rebooting from', 2);
    $self->await('disk target0;');
    $self->expect_running;
    $self->expect_equal('the machine id', $self->output_of('cat /etc/machine-id'), $identity);
    $self->expect_equal('encryption', $self->json_of('fastiovctl status --json')->{encrypted}, $encrypt);
    return;
}

1;

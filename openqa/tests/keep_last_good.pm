# A wrong node.toml is named by file, line, key and accepted values. The last good one stays in force, also after a reboot.
use Mojo::Base 'FastIOV::Test', -signatures;
use FastIOV::Machine 'node_toml';

sub run ($self, @) {
    my $good = node_toml() . "[time]\nservers = 'last.good'";
    $self->apply_config($good);
    $self->output_of(q{printf '[guest]\ndefault_vcpus = 0\n' >/etc/fastiov/node.toml});
    $self->type_line('systemctl reboot');
    $self->await('logged in to');
    $self->expect_running;
    $self->expect_refusal(q{}, 'fastiovctl check', '/etc/fastiov/node.toml:2: guest.default_vcpus: 0 is refused; accepted: a whole number');
    $self->expect_text('the time servers', $self->output_of('timedatectl show-timesync'), 'last.good');
    $self->apply_config($good);
    return;
}

1;

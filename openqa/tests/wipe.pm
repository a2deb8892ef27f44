# The installed node is retired. It powers off, and its disk is all zeros.
use Mojo::Base 'FastIOV::Test', -signatures;
use testapi;

sub run ($self, @) {
    $self->expect_refusal(q{}, 'fastiovctl wipe --confirm another', 'to go on, give --confirm fastiov');
    $self->type_line('fastiovctl wipe --confirm fastiov');
    $self->await_on_serial_port(' is wiped.');
    assert_shutdown($self->patience);
    $self->expect_equal('the status of a comparison with zeros', system('cmp', '--bytes', -s 'target0.raw', 'target0.raw', '/dev/zero'), 0);
    return;
}

1;

# The node has a verified /usr and its state in memory, says so, and has taken node.toml from its boot server.
use Mojo::Base 'FastIOV::Test', -signatures;

sub run ($self, @) {
    $self->expect_equal('the root', $self->output_of('findmnt --noheadings --output FSTYPE /'), 'tmpfs');
    $self->expect_text('/usr', $self->output_of('dmsetup status usr'), ' verity V');
    $self->expect_text('the status', $self->output_of('fastiovctl status'), 'state is in memory');
    $self->expect_refusal(q{}, 'fastiovctl update status', 'a diskless node');
    $self->output_of('until [ $(uname -n) = fastiov-netbooted ]; do sleep 1; done');
    # The port logged in before there was anything to show.
    $self->output_of('until test -e /run/issue.d/50-fastiov.issue; do sleep 1; done; systemctl restart serial-getty@ttyS0');
    $self->await_on_serial_port('diskless: ');
    return;
}

1;

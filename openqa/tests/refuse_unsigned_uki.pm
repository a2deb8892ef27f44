# An update that the firmware would not start is not staged.
use Mojo::Base 'FastIOV::Update', -signatures;

sub run ($self, @) {
    $self->expect_refusal(q{}, 'fastiovctl update apply /run/releases/unsigned', 'it has no valid signature');
    $self->expect_slots('idle', $self->this_version . ' good');
    return;
}

1;

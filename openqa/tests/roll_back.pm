# The operator returns to the last version, which has all that the node had, and doesn't take the other again unasked.
use Mojo::Base 'FastIOV::Update', -signatures;

sub run ($self, @) {
    $self->type_line('fastiovctl rollback --reboot');
    $self->await_boot($self->this_version);
    $self->expect_slots('idle', $self->this_version . ' good', $self->next_version . ' bad');
    $self->expect_state_kept;
    $self->expect_refusal(q{}, 'fastiovctl update apply ' . $self->source, 'because the operator rolled it back');
    return;
}

1;

# The node runs the next version. An older one that the operator names can be staged, called off, and booted.
use Mojo::Base 'FastIOV::Update', -signatures;

sub run ($self, @) {
    my ($old, $new) = ($self->this_version, $self->next_version);
    my $apply = "fastiovctl update apply --version $old --allow-older /run/releases/this";
    $self->output_of($apply);
    $self->expect_slots('staged', "$old counted", "$new bad");
    $self->output_of('fastiovctl update cancel');
    $self->expect_equal('the next boot', $self->json_of('fastiovctl update status --json')->{next_boot}, $new);

    $self->type_line("$apply --reboot");
    $self->await_boot($old);
    $self->expect_slots('idle', "$old good", "$new bad");
    $self->expect_state_kept;
    return;
}

1;

# The switch stays down for all of a trial. The node returns to the last version, and holds nothing against the new one.
use Mojo::Base 'FastIOV::Update', -signatures;
use FastIOV::Machine qw(node_toml set_link);

sub run ($self, @) {
    $self->apply_config(node_toml() . "[update]\nlink_timeout = '5s'");
    $self->stage;
    set_link(0);
    $self->type_line('systemctl reboot');
    $self->await_boot($self->this_version);
    set_link(1);
    $self->expect_text('the status', $self->output_of('fastiovctl update status'), 'no PF has a link');
    $self->expect_equal('the verdict', $self->json_of('fastiovctl update check --json ' . $self->source)->{verdict}, 'available');
    $self->output_of('fastiovctl config apply /etc/fastiov/node.toml.previous');
    return;
}

1;

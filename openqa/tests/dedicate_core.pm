# node.toml sets a core aside, and the node reboots for that.
use Mojo::Base 'FastIOV::Update', -signatures;
use FastIOV::Machine 'node_toml';

sub run ($self, @) {
    $self->expect_text('applying', $self->apply_config(node_toml() . "[dedicated]\ncpus = '1'"), 'Needs a reboot: dedicated');
    $self->type_line('systemctl reboot');
    $self->await_boot($self->this_version);
    $self->make_peer;
    return;
}

1;

# The node's one console for commands. Its serial port is output only.
package FastIOV::Distribution;
use Mojo::Base 'distribution', -signatures;

sub init ($self) {
    $self->add_console('root', 'virtio-terminal', {});
    $self->{serial_term_prompt} = '# ';
    return;
}

1;

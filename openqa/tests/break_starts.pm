# Cold starts with a VF are struck at each stage.
use Mojo::Base 'FastIOV::Faults', -signatures;
use FastIOV::Machine 'node_toml';

sub run ($self, @) {
    $self->break_all([qw(cni admit virtiofsd template vmm boot setup vf-driver network create start)],
        qemu => 'template', virtiofsd => 'virtiofsd', shim => 'admit');

    # Only a start with a whole map has these stages. Its fill may end before the pod has processes.
    $self->apply_config(node_toml() . "[fast_path]\nmap_on_demand = false");
    $self->break_each($_, qw(fill dma-map)) for qw(caller shim daemon containerd);
    $self->break_each($_, 'dma-map') for qw(qemu virtiofsd);
    $self->apply_config(node_toml());
    return;
}

1;

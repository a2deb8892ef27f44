# As each stage of a start ends, the call is cancelled or a process is killed. The pod leaves nothing. A running pod keeps its traffic.
use Mojo::Base 'FastIOV::Test', -signatures;
use FastIOV::Machine 'node_toml';
use List::Util 'pairs';
use testapi;

my @STAGES = qw(cni admit virtiofsd template vmm boot setup vf-driver network create start);

# Each victim, and the first stage at whose end it exists.
my @VICTIMS = (caller => 'cni', qemu => 'template', virtiofsd => 'virtiofsd', shim => 'admit', daemon => 'cni', containerd => 'cni');

sub break_each ($self, $victim, @stages) {
    my ($census, $bystander, @outcomes) = ($self->census, $self->kept('pods')->[0]{ip});
    for my $stage (@stages) {
        push @outcomes, "$stage: " . $self->output_of(<<~"END");
            labtool fault $stage $victim
            ip netns exec peer /var/tmp/busybox ping -c 1 -W 120 $bystander >/dev/null
            END
        $self->expect_census($census, "after the loss of $victim at $stage");
    }
    record_info($victim, join "\n", @outcomes);
    return;
}

sub run ($self, @) {
    for my $pair (pairs @VICTIMS) {
        my ($victim, $first, @stages) = (@{$pair}, @STAGES);
        shift @stages while $stages[0] ne $first;
        $self->break_each($victim, @stages);
    }

    # Only a start with a whole map has these stages. Its fill may end before the pod has processes.
    $self->apply_config(node_toml() . "[fast_path]\nmap_on_demand = false");
    $self->break_each($_, qw(fill dma-map)) for qw(caller shim daemon containerd);
    $self->break_each($_, 'dma-map') for qw(qemu virtiofsd);
    $self->apply_config(node_toml());
    return;
}

1;
